"""Write the inputs of the example workflows beside this file: ``python data/make_samples.py``."""

from pathlib import Path

from daskclust.workflow.samples import write_samples

if __name__ == "__main__":
    write_samples(Path(__file__).parent, print)
