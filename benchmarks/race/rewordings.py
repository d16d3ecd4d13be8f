"""Other ways to write the workloads, as replacements in the text of `workloads.py`."""

_HELPERS = "@njit\ndef sigmoid(x):"


def _helper(source):
    return {_HELPERS: f"@njit\ndef {source}\n\n\n{_HELPERS}"}


REWORDINGS = {
    "gmm": {
        "swapped operands, a temporary": {
            "y[r] += icf[c, at] * centred[j]": "step = centred[j] * icf[c, at]; y[r] = step + y[r]",
        },
        "slices": {
            "            squares = 0.0\n            for j in range(d):\n"
            "                squares += y[j] * y[j]\n": "            squares = np.sum(y * y)\n",
            "centred[j] = x[i, j] - means[c, j]": "centred[j] = x[i][j] - means[c][j]",
        },
    },
    "lstm": {
        "a helper": _helper(
            "dot(a, b):\n    z = 0.0\n    for j in range(len(b)):\n"
            "        z += b[j] * a[j]\n    return z"
        )
        | {"for j in range(n):\n                z += w_rec[r, j] * h[j]": "z += dot(w_rec[r], h)"},
        "sums in the array": {
            "z = bias[r]": "gates[r] = bias[r]",
            "z += w_in[r, j]": "gates[r] += w_in[r, j]",
            "z += w_rec[r, j]": "gates[r] += w_rec[r, j]",
            "gates[r] = z": "pass",
        },
    },
    "bundle": {
        "enumerate": {
            "for i in range(len(weights)):": "for i, weight in enumerate(weights):",
            "w2 = weights[i] ** 2": "w2 = weight * weight",
        },
        "slices": {
            "camera[0] ** 2 + camera[1] ** 2 + camera[2] ** 2": "np.sum(camera[:3] ** 2)",
        },
    },
    "kmeans": {
        "min": {
            "if distance < best:\n                best = distance": "best = min(best, distance)"
        },
        "continue": {
            "if distance < best:\n                best = distance": (
                "if distance >= best:\n                continue\n            best = distance"
            )
        },
        "rows": {
            "for c in range(centroids.shape[0]):": "for centre in centroids:",
            "distance += (points[i, j] - centroids[c, j]) ** 2": (
                "gap = centre[j] - points[i, j]; distance += gap * gap"
            ),
        },
    },
    "logsumexp": {
        "iteration": {
            "for i in range(1, len(x)):\n        top = max(top, x[i])": (
                "for item in x:\n        if item > top:\n            top = item"
            )
        },
        "NumPy": {
            "return log_sum_exp(x)": "top = x.max(); return top + np.log(np.exp(x - top).sum())"
        },
    },
    "rk4": {
        "while": {
            "    for _ in range(steps):": "    done = 0\n    while done < steps:\n        done += 1"
        },
        "slices": {
            f"for i in range(n):\n            stage[i] = x[i] + {factor}dt * k{k}[i]": (
                f"stage[:] = x + {factor}dt * k{k}"
            )
            for k, factor in ((1, "0.5 * "), (2, "0.5 * "), (3, ""))
        },
    },
    "wave2d": {
        "a helper": _helper(
            "curve(u, i, j):\n"
            "    return u[i, j + 1] + u[i + 1, j] - 4.0 * u[i, j] + u[i, j - 1] + u[i - 1, j]"
        )
        | {"courant * (around - 4.0 * now[i, j])": "curve(now, i, j) * courant"},
    },
    "lennard_jones": {
        "continue": {
            "if r2 < cutoff * cutoff:\n": (
                "if r2 >= cutoff**2:\n                continue\n            else:\n"
            )
        },
        "while": {
            "        for j in range(i + 1, n):": (
                "        j = i\n        while j < n - 1:\n            j += 1"
            )
        },
    },
    "monte_carlo": {
        "enumerate": {
            "for t in range(steps):\n            place": (
                "for t, draw in enumerate(normals[p]):\n            place"
            ),
            "vol * math.sqrt(dt) * normals[p, t]": "draw * vol * math.sqrt(dt)",
        },
        "a branch": {
            "payoff += max(average - strike, 0.0)": (
                "if average > strike:\n            payoff += average - strike"
            )
        },
    },
    "garch": {
        "iteration": {
            "for t in range(len(returns)):": "for observed in returns:",
            "returns[t] - mu": "observed - mu",
        },
        "an array of variances": {
            "    for t in range(len(returns)):\n": (
                "    history = np.empty(len(returns) + 1)\n    history[0] = variance\n"
                "    for t in range(len(returns)):\n        variance = history[t]\n"
            ),
            "variance = omega + (alpha": "history[t + 1] = omega + (alpha",
            "variance = omega + alpha": "history[t + 1] = omega + alpha",
        },
    },
    "soft_dtw": {
        "counting from one": {
            "for i in range(n):\n        for j in range(m):": (
                "for row in range(1, n + 1):\n        for column in range(1, m + 1):\n"
                "            i, j = row - 1, column - 1"
            )
        },
        "slices": {
            "for k in range(x.shape[1]):\n                cost += (x[i, k] - y[j, k]) ** 2": (
                "cost = np.sum((x[i] - y[j]) ** 2)"
            )
        },
    },
    "conv2d": {
        "swapped operands, a temporary": {
            "z += filters[f, c, a, b] * image[c, i + a, j + b]": (
                "pixel = image[c, a + i, b + j]; z = pixel * filters[f, c, a, b] + z"
            )
        },
    },
    "mlp": {
        "temporaries": {
            "logits = np.tanh(x @ w1 + b1) @ w2 + b2": (
                "hidden = np.tanh(b1 + np.dot(x, w1)); logits = np.dot(hidden, w2); logits += b2"
            )
        },
    },
    "rosenbrock_np": {
        "temporaries": {
            "return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)": (
                "head = x[:-1]; bend = x[1:] - head * head\n"
                "    return 100.0 * np.sum(bend * bend) + np.sum((1.0 - head) ** 2)"
            )
        },
    },
}
