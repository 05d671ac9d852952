"""Products with the matrix of all rows, which is never built."""

from convexreg.core.types import Array
from convexreg.solvers.simplex.state import Band, Nodes, Point, Rows, step
from convexreg.solvers.simplex.vectors import combine, dot


@step
def compute_residuals(nodes: Nodes, rows: Rows, point: Point) -> None:
    node, theta, n = point.node, point.theta, len(nodes.y)
    for i in range(n):
        node[i] = nodes.y[i]
    for level in range(nodes.levels):
        node[n + level] = theta[level]
    count = 0
    for j in range(nodes.levels, len(theta)):
        if theta[j] != 0:
            point.label[count], point.key[count] = j - max(nodes.levels - 1, 0), -theta[j]
            count += 1
    if len(nodes.dense):
        combine(node, nodes.dense, point.label, point.key, count, n)
    else:
        for k in range(count):
            for at in range(nodes.starts[point.label[k]], nodes.starts[point.label[k] + 1]):
                node[nodes.indices[at]] += point.key[k] * nodes.values[at]
    for i in range(len(rows.first)):
        point.residual[i] = node[rows.first[i]] - node[rows.second[i]]


@step
def compute_gradient(nodes: Nodes, rows: Rows, point: Point) -> None:
    dual, gradient, n = point.dual, point.gradient, len(nodes.y)
    if len(rows.first):
        dual = point.node_dual
        for i in range(len(dual)):
            dual[i] = 0.0
        for i in range(len(rows.first)):
            dual[rows.first[i]] += point.dual[i]
            dual[rows.second[i]] -= point.dual[i]
    for level in range(nodes.levels):
        gradient[level] = dual[n + level]
    for j in range(nodes.levels, len(gradient)):
        source = j - max(nodes.levels - 1, 0)
        if len(nodes.dense):
            gradient[j] = -dot(nodes.dense[source], dual, n)
        else:
            gradient[j] = 0.0
            for at in range(nodes.starts[source], nodes.starts[source + 1]):
                gradient[j] -= nodes.values[at] * dual[nodes.indices[at]]
    point.now.work += nodes.dense.size + len(nodes.values) + 20 * (len(rows.tau) + len(gradient))


@step
def gather(nodes: Nodes, point: Point, band: Band, j: int, out: Array) -> None:
    """Write how fast coefficient j lowers the node at each of the band's sites."""
    real, source = point.now.sites - nodes.levels - 1, j - max(nodes.levels - 1, 0)
    dense = len(nodes.dense) > 0 and j >= nodes.levels
    for site in range(real if dense else 0, point.now.sites):
        out[site] = 0.0
    if dense:
        column = nodes.dense[source]
        for site in range(real):
            out[site] = column[band.node[site]]
    elif j < nodes.levels:
        out[real + j] = -1.0
    else:
        for at in range(nodes.starts[source], nodes.starts[source + 1]):
            if point.site[nodes.indices[at]] >= 0:
                out[point.site[nodes.indices[at]]] = nodes.values[at]
