"""The commands `tune` and `reduct`, which read a table."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fire.cli.options import AsJson, Overwrite
from fire.io.parquet import check_table_suffix, write_rows

TableFile = Annotated[Path, Argument(help="A CSV, Parquet or xlsx file with a header.")]
LabelColumn = Annotated[str, Option(metavar="COLUMN", help="The column of class labels.")]
IgnoredColumns = Annotated[list[str] | None, Option(metavar="COLUMN", help="Exclude a column. Repeatable.")]
KeptColumns = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Include a column detected as an identifier. Repeatable.")
]
ReductSearch = Literal["genetic", "greedy", "exact"]


def tune(
    table: TableFile,
    label: LabelColumn,
    ignore: IgnoredColumns = None,
    optimizer: Annotated[
        str, Option(metavar="NAME", help="iafsa, afsa, pso, ga, foa, gso, grid or random.")
    ] = "iafsa",
    budget: Annotated[int, Option(min=1, help="The number of candidates to cross-validate.")] = 200,
    folds: Annotated[int, Option(min=2, help="The number of cross-validation folds.")] = 10,
    seed: Annotated[int, Option(min=0, max=2**31, help="The seed of the split and the search.")] = 0,
    as_json: AsJson = False,
    keep: KeptColumns = None,
) -> None:
    """Tune a twin SVM on 70% of a table's rows, and test it on the rest."""
    from fire.training.config import SearchConfig
    from fire.utils.config import validate_config

    config = validate_config(SearchConfig, {"optimizer": optimizer, "budget": budget, "folds": folds})

    from fire.tabular.tuning import tune_table  # a slow import, so it follows validation

    result = tune_table(table, label, config, ignore or (), seed, keep=keep or ())
    if as_json:
        print(json.dumps(result, indent=2))
        return
    low, high = result["test_interval"]
    print("best_params   ", *(f"{name}={value:.4g}" for name, value in result["best_params"].items()))
    print(f"cv_accuracy    {result['cv_accuracy']:.4f}  on training rows, with reshuffled folds")
    print(f"test_accuracy  {result['test_accuracy']:.4f}  on {result['test_rows']:,} held-out rows", end=" ")
    print(f"(95%: {low:.3f} to {high:.3f}; majority baseline: {result['majority_accuracy']:.3f})")
    if result["repeated_rows"]:
        print(f"repeated_rows  {result['repeated_rows']:,}  duplicates are kept in the same split")
    if result["identifier_columns"]:
        print(f"identifiers    {', '.join(result['identifier_columns'])}  excluded")


def reduct(
    table: TableFile,
    label: LabelColumn,
    ignore: IgnoredColumns = None,
    bins: Annotated[int, Option(min=2, max=256, help="The maximum number of bins per numeric column.")] = 4,
    discrete: Annotated[bool, Option("--discrete", help="Treat numeric columns as categorical.")] = False,
    search: Annotated[ReductSearch, Option(help="exact finds a minimum reduct of small tables.")] = "genetic",
    seed: Annotated[int, Option(min=0, help="The seed of the genetic search.")] = 0,
    rules: Annotated[Path | None, Option(metavar="FILE", help="Write the rules as .csv or .parquet.")] = None,
    as_json: AsJson = False,
    keep: KeptColumns = None,
    overwrite: Overwrite = False,
) -> None:
    """Find a small subset of columns that determines the class as well as all columns do."""
    from fire.io.overwrite import check_outputs
    from fire.tabular.reduct import reduce_table

    if rules:
        check_table_suffix(rules)
        check_outputs([rules], overwrite=overwrite, inputs=[table])
    max_bins = None if discrete else bins
    result = reduce_table(
        table, label, ignore=ignore or (), keep=keep or (), bins=max_bins, search=search, seed=seed
    )
    if rules:
        rule_rows = result.extract_rules().astype({"then": str}).to_dict("records")
        write_rows(rules, {"if": str, "then": str, "support": int, "confidence": float}, rule_rows)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
        return
    print(f"reduct      {', '.join(result.reduct) or '(empty)'}")
    print(f"size        {len(result.reduct)} of {result.categories.shape[1]} columns")
    print(f"core        {', '.join(result.core) or '(empty)'}")
    print(f"dependency  {result.dependency:.6g}")
    if result.identifier_columns:
        print(f"identifiers {', '.join(result.identifier_columns)} (excluded)")
    for name in result.reduct:
        if name in result.cuts:
            print(f"cuts        {name}: {', '.join(f'{edge:.6g}' for edge in result.cuts[name])}")
