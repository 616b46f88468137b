"""Draws a layout as SVG, for notebooks."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import TypeAlias

Box: TypeAlias = tuple[Sequence[int], Sequence[int]]

# The longest axis is this long, and the shortest at least a sixth of it.
PIXELS = 180
MARGIN = 56
# With more ranks, their boxes would be too small to see.
MOST_BOXES = 1024
# The steps right and down along the last three axes. The first of them leads into the page.
DIRECTIONS = ((0.5, -0.4), (0.0, 1.0), (1.0, 0.0))


def svg(shape: Sequence[int], own: Box, boxes: Sequence[Box], captions: Sequence[str]) -> str:
    """Shows the faces of the array's last three axes, with all `boxes` and this rank's marked."""
    missing = max(3 - len(shape), 0)

    def last_three(values: Sequence[int], fill: int) -> list[int]:
        return [*[fill] * missing, *values[-3:]]

    points = last_three(shape, 1)
    edges = [PIXELS * max(n / max(points), 1 / 6) for n in points]
    edges[0] *= not missing
    left, top = MARGIN, 24 + 0.4 * edges[0]

    def at(index: Sequence[float]) -> tuple[float, float]:
        steps = [i / n * edge for i, n, edge in zip(index, points, edges, strict=True)]
        right, down = (
            sum(s * d[k] for s, d in zip(steps, DIRECTIONS, strict=True)) for k in (0, 1)
        )
        return left + right, top + down

    def faces(box: Box, style: str, is_hidden_shown: bool = False) -> Iterator[str]:
        """Yields the box's front, top and right face where they are the array's."""
        start, count = last_three(box[0], 0), last_three(box[1], 1)
        end = [first + n for first, n in zip(start, count, strict=True)]
        for axis, side, outside in (0, start, 0), (1, start, 0), (2, end, points[2]):
            if all(box[1]) and (is_hidden_shown or side[axis] == outside):
                corners, (a, b) = [], (other for other in range(3) if other != axis)
                for along_a, along_b in (start, start), (start, end), (end, end), (end, start):
                    corner = {axis: side[axis], a: along_a[a], b: along_b[b]}
                    corners.append("{:.1f},{:.1f}".format(*at([corner[k] for k in range(3)])))
                yield f'<polygon points="{" ".join(corners)}" {style}/>'

    def label(x: float, y: float, text: str, anchor: str = "start") -> str:
        return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'

    parts = [*faces(([0] * len(shape), shape), 'fill="#eef1f5" stroke="#445"')]
    for box in boxes if len(boxes) <= MOST_BOXES else ():
        parts += faces(box, 'fill="none" stroke="#445" stroke-width="0.7"')
    parts += faces(own, 'fill="#e8833a" fill-opacity="0.6" stroke="#a04a10"', is_hidden_shown=True)
    p, q, r = points
    places = (
        ((p / 2, q, r), 8, 12, "start"),
        ((0, q / 2, 0), -6, 4, "end"),
        ((0, q, r / 2), 0, 15, "middle"),
    )
    for place, (index, right, down, anchor) in list(enumerate(places))[missing:]:
        x, y = at(index)
        parts.append(label(x + right, y + down, f"axis {len(shape) - 3 + place}", anchor))
    bottom = top + edges[1] + 38
    parts += [label(8, bottom + 16 * row, text) for row, text in enumerate(captions)]
    width = max(left + edges[2] + edges[0] / 2 + MARGIN, 16 + 7 * max(map(len, captions)))
    size = f'width="{width:.0f}" height="{bottom + 16 * len(captions):.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
        f'<rect {size} fill="white"/>{"".join(parts)}</svg>'
    )
