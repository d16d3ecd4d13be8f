"""The problems rewritten for PyTorch, both as they are and under `torch.compile`."""

import torch
from contender import Job
from problems import SOFTENING
from torch.nn.functional import pad, silu

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROWS = 4096  # All pairs at once would not fit into memory.


def elementwise(problem, compiled):
    return compiled(lambda x, gate: torch.tanh(x) * silu(gate))


def stencil(problem, compiled):
    @compiled
    def step(before, now, speed):
        centre = now[1:-1, 1:-1]
        around = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:]
        inner = 2 * centre - before[1:-1, 1:-1] + speed[1:-1, 1:-1] * (around - 4 * centre)
        return pad(inner, (1, 1, 1, 1))

    def simulate(start, speed):
        before, now = start.clone(), start
        for _ in range(problem.steps):
            before, now = now, step(before, now, speed)
        return now

    return simulate


def nbody(problem, compiled):
    @compiled
    def pulls(some, position, mass):
        gaps = [position[None, :, k] - some[:, None, k] for k in range(3)]
        strength = mass * torch.rsqrt(sum(gap * gap for gap in gaps) + SOFTENING) ** 3
        return torch.stack([(strength * gap).sum(1) for gap in gaps], 1)

    def in_rows(position, mass):
        return torch.cat([pulls(some.clone(), position, mass) for some in position.split(ROWS)])

    return in_rows


def matmul(problem, compiled):
    return torch.matmul


def lookup(problem, compiled):
    @compiled
    def interpolate(x, table):
        k = x.long()
        return torch.lerp(table.gather(0, k), table.gather(0, k + 1), x - k)

    return interpolate


def scatter(problem, compiled):
    rows, columns = problem.cotangent.shape

    @compiled
    def deposit(position, charge):
        cell = position.long()
        (i, j), (u, v) = cell.T, (position - cell).T
        mesh = charge.new_zeros(rows * columns)
        for row, row_weight in ((i, 1 - u), (i + 1, u)):
            for column, weight in ((j, 1 - v), (j + 1, v)):
                mesh = mesh.scatter_add(0, row * columns + column, charge * row_weight * weight)
        return mesh.view(rows, columns)

    return deposit


def jobs(name, problem):
    inputs = [torch.tensor(x, device=DEVICE, requires_grad=True) for x in problem.inputs]
    cotangent = torch.tensor(problem.cotangent, device=DEVICE)

    def job(compiled):
        function = globals()[name](problem, compiled)

        def gradient():
            value = function(*inputs)
            found = [value.detach(), *torch.autograd.grad(value, inputs, cotangent)]
            if DEVICE == "cuda":
                torch.cuda.synchronize()
            return found

        return Job(gradient, lambda: None, lambda x: x.cpu().numpy(), torch.cuda.empty_cache)

    ways = {"torch": lambda function: function, "torch.compile": torch.compile}
    if name == "nbody" and len(problem.cotangent) > ROWS:
        del ways["torch"]  # It would keep 40 GB of pairs for the backward pass.
    return {
        way: job(compiled) for way, compiled in ways.items() if DEVICE == "cuda" or way == "torch"
    }
