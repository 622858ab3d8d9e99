import sys

from LungCancerSegLib.cli.main import main

sys.exit(main())
