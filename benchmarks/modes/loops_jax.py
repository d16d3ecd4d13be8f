"""The same programs, rewritten for JAX."""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def volatility(weights, returns):
    order, stride = len(weights) - 2, len(returns) // 16
    shocks = weights[0] + jnp.convolve(returns[:-1] ** 2, weights[2:], mode="valid")

    def step(variance, shock):
        variance = jnp.log1p(jnp.exp(shock + weights[1] * variance))
        return variance, variance

    _, variances = jax.lax.scan(step, 1.0, shocks)
    terms = jnp.log(variances) + returns[order:] ** 2 / variances
    return jnp.pad(terms, (order, 0)).reshape(16, stride).sum(1)


def oscillators(phases, forcing):
    def step(phases, force):
        pull = jnp.sin(jnp.roll(phases, 1) - phases) + jnp.sin(jnp.roll(phases, -1) - phases)
        return phases + 0.01 * (pull + force * jnp.cos(phases)), None

    return jax.lax.scan(step, phases, forcing)[0]
