"""`ray job submit --working-dir . -- python jobs/train_model.py DATASET... -o MODEL [OPTIONS]`"""

import sys

from rsic_batch.cli.app import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
