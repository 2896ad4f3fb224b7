"""Regenerate the paper's Figs. 2, 4, 5 and 6, and the analog advantage, into experiments/results.

python experiments/paper_figures.py [--quick]
"""

from analog_advantage import analog_advantage
from fig2_schemes import fig2
from fig4_snr import fig4
from fig5_iterations import fig5
from fig6_episodes import fig6
from job import main

if __name__ == "__main__":
    main(fig2, fig4, fig5, fig6, analog_advantage)
