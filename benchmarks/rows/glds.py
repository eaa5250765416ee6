"""The mean of every monomial up to degree 3."""

from sklearn.preprocessing import PolynomialFeatures

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row, Side, agree, relative_error
from rkhs_dask.mappings.glds import monomial_sums


def measure(bench: Bench) -> list[Row]:
    sequences = bench.frames("background")[: bench.size(60, 3)]

    def peer(order: str) -> Side:
        expand = PolynomialFeatures(3, order=order).fit(sequences[0]).transform
        return Side(f"PolynomialFeatures, order {order}", lambda: [expand(x).mean(0) for x in sequences])

    ours = Side("ours", lambda: [monomial_sums(frames, 3) / len(frames) for frames in sequences], warm=True)
    peers = [peer("F"), peer("C")]
    bench.race(ours, *peers)
    notes = [f"{sum(map(len, sequences)):,} float32 frames."]
    notes += [agree(p, "the relative difference", relative_error(ours.result, p.result), 1e-4) for p in peers]
    return [Row("GLDS mapping", ours, peers, 20, notes)]
