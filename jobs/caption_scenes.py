"""`rsic caption` as a Ray job. It takes the same arguments.

ray job submit --working-dir . -- python jobs/caption_scenes.py s3://in/scenes/ -o s3://out/layer
"""

import sys

from rsic_batch.cli.app import main

if __name__ == "__main__":
    main(["caption", *sys.argv[1:]])
