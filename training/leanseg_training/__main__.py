import sys

from leanseg_training.cli import main

sys.exit(main())
