"""Several questions or labels for a task, as a composition of what the engine does for one.

Each *part* is a queue of its own, with its workers' skills and its promise. The *whole* is one more, which has the
task's money, state and revision, and whose one label means "every part is right". All share their rows of tasks and
workers, and each task's random draws, so the parts' audits fall on the same tasks.
"""
