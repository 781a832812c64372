"""The cache command."""

from typing import Annotated

from typer import Option

from osabench.cli import options
from osabench.cli.output import print_output


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete the cached clips and features.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the location and size of the cache."""
    from osabench.data.cache import delete_clips, get_cache_directory
    from osabench.data.feature_cache import evict_entries, get_limit_bytes, measure_size

    directory, limit_bytes = get_cache_directory(), get_limit_bytes()
    if clear:
        evict_entries(-1)
        delete_clips()
    sizes = {f"{name}_bytes": measure_size(directory / name) for name in ("clips", "features")}
    clips_mb, features_mb = (size / 2**20 for size in sizes.values())
    message = (
        f"{directory}\nClips: {clips_mb:,.0f} MB\n"
        f"Encoders and features: {features_mb:,.0f} MB, of at most {limit_bytes / 2**20:,.0f} MB"
    )
    summary = {
        "path": str(directory),
        "bytes": sum(sizes.values()),
        **sizes,
        "limit_bytes": limit_bytes,
    }
    print_output(as_json, summary, lambda: print(message))
