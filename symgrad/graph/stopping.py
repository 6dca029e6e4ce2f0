"""`stop_gradient`: a value that every derivative takes as fixed."""

from symgrad.graph.elementwise import define

stop_gradient = define(
    "stop_gradient",
    None,
    definition=lambda z: z,
    bounds=lambda z: z,
    has_finite_slope=True,
    notation=("sg", r"\operatorname{sg}"),
    cost=0,
)
