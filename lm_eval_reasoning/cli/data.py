"""`lm-eval-reasoning data`."""

import argparse

from lm_eval_reasoning.cli.arguments import comma_separated, json_object


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lm-eval-reasoning data",
        description="Download and check the data of tasks, so that they later run offline.",
    )
    parser.add_argument("tasks", nargs="+", help="task, family or group names, or wildcards")
    parser.add_argument("--metadata", type=json_object, default={}, help="task options, as JSON")
    parser.add_argument("--include_path", help="a folder of your own task files")
    given = parser.parse_args(arguments)
    from lm_eval_reasoning.plugin.launch import load_tasks

    for name, task in load_tasks(
        comma_separated(given.tasks), given.metadata, given.include_path
    ).items():
        print(f"{name}: {len(task.eval_docs):,} rows")
        for path, facts in task.data_files.items():
            print(f"  {path}  sha256 {facts['sha256']}{'' if facts['pinned'] else ' (unpinned)'}")
