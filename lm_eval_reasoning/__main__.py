import sys

from lm_eval_reasoning.cli import main

if __name__ == "__main__":
    sys.exit(main())
