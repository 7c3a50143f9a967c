"""The detector's AP on DATA/tasks/val_truth.json, and the time that `fewbox train` takes."""

from collections.abc import Iterator
from itertools import product

from harness import Arguments, Row, compute_ap, create_parser, print_table, run_fewbox


def measure_quality(args: Arguments) -> Iterator[Row]:
    truth = args.tasks / "val_truth.json"
    for (index, names), seed in product(enumerate(args.inputs), args.seeds):
        run, files = f"train_{index}_{seed}", [args.tasks / name for name in names.split("+")]
        options = ["--seed", seed, *(["--labeller", args.labeller] if args.labeller else [])]
        summary, costs = run_fewbox(args, run, "train", *files, *options, opts=args.opts)
        run_fewbox(args, "detect", "detect", truth, "--model", args.out / run)
        boxes = args.out / "detect/boxes.json"
        row = {"Trained on": names, "Seed": seed, **compute_ap(truth, boxes)}
        if args.classes:
            subset = compute_ap(truth, boxes, args.classes)
            row |= {f"{key} of {', '.join(args.classes)}": ap for key, ap in subset.items()}
        row["Estimated AP"] = (summary["estimate"] or {}).get("AP")
        yield row | {"Training, s": summary["learning"]["seconds"]} | costs


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("inputs", nargs="+", help="files in DATA/tasks, as a.json+b.csv for a row")
    parser.add_argument("--classes", nargs="+", default=[], help="also score these separately")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--labeller", help="as for fewbox train")
    print_table(measure_quality(parser.parse_args(namespace=Arguments())))
