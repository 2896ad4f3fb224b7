import pytest

from phy_fl.results.style import new_figure, save_figure


@pytest.mark.parametrize("name", ["vs_radio.snr_db", "vs_radio.snr_db.pdf", "vs_radio.snr_db.PNG"])
def test_a_figure_is_saved_in_a_new_folder_whether_or_not_its_name_has_a_suffix(name, tmp_path):
    png, pdf = save_figure(new_figure()[0], tmp_path / "figures" / name)
    assert (png.name, pdf.name) == ("vs_radio.snr_db.png", "vs_radio.snr_db.pdf")
    assert png.read_bytes().startswith(b"\x89PNG")
    assert pdf.read_bytes().startswith(b"%PDF")
