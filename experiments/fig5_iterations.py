"""The paper's Fig. 5: A-RLADMM with J = 1, 5, 15 and 30 local iterations."""

from job import Job, main
from sensitivity import sensitivity


def fig5(job: Job) -> None:
    sensitivity(job, "fig5", "learning.local_iterations", [1, 5, 15], rounds=1500)


if __name__ == "__main__":
    main(fig5)
