"""`bcn render`"""

import argparse
from pathlib import Path

from bcn.backend import start_tensorflow
from bcn.core.errors import InputError

MAX_IMAGES = 10_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--motion", type=Path, required=True, metavar="DIR", help="BVH files named SUBJECT_CLIP.bvh"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="D", help="the dataset to make")
    parser.add_argument(
        "--backgrounds", type=Path, metavar="DIR", help="photos with nobody in them"
    )
    parser.add_argument("--images", type=int, default=60_000, metavar="N", help="default: 60000")
    parser.add_argument("--size", type=int, default=196, metavar="PX", help="default: 196")
    parser.add_argument("--seed", type=int, default=0, metavar="N")


def run(args: argparse.Namespace) -> None:
    if not 0 < args.images <= MAX_IMAGES or args.seed < 0:
        raise InputError(f"--images must be from 1 to {MAX_IMAGES:,}, and --seed at least 0.")
    start_tensorflow()
    from bcn.data.motion.library import read_subjects
    from bcn.data.render.backgrounds import read_backgrounds
    from bcn.data.render.wild import render_wild

    photos = read_backgrounds(args.backgrounds) if args.backgrounds else []
    motion = read_subjects(args.motion)
    dataset = render_wild(args.out, motion, photos, args.images, args.size, args.seed)
    print(f"{args.out} holds {len(dataset):,} images.", *dataset.description.notes, sep="\n")
