"""Counting tokens where no provider has, and writing counts for people."""

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1500  # providers scale an image down, so its bytes say little
PDF_BYTES_PER_TOKEN = 50


def estimate_tokens(encoded: bytes) -> int:
    return -(-len(encoded) // BYTES_PER_TOKEN)


def estimate_file_tokens(media_type: str, size: int) -> int:
    if media_type.startswith("text/"):
        return -(-size // BYTES_PER_TOKEN)
    return IMAGE_TOKENS if media_type.startswith("image/") else max(IMAGE_TOKENS, size // PDF_BYTES_PER_TOKEN)


def short_count(count: int) -> str:
    """As in 610, 2.4k, 12k and 1.2m."""
    if count < 1000:
        return str(count)
    value, unit = (count / 1e3, "k") if count < 999_500 else (count / 1e6, "m")
    return (f"{value:.1f}".removesuffix(".0") if value < 10 else f"{value:.0f}") + unit
