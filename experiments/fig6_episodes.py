"""The paper's Fig. 6: A-RLADMM with M = 1, 5 and 15 episodes behind each gradient.

One episode has no others to take a baseline from, so M = 1 weighs actions by the bare return.
"""

from job import Job, main
from sensitivity import sensitivity


def fig6(job: Job) -> None:
    sensitivity(job, "fig6", "learning.episodes", [1, 15], rounds=300)


if __name__ == "__main__":
    main(fig6)
