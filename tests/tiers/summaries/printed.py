"""Answers as build and test tools print them, each with the parts that its reader needs."""

import json
import random
from typing import NamedTuple

NOUNS = ["cart", "order", "price", "stock", "user", "tax", "mail", "auth", "search", "invoice", "refund", "coupon"]
PARTS = ["api", "view", "store", "rules", "utils", "form", "list", "sync", "queue", "audit", "hooks", "model"]


class Printed(NamedTuple):
    command: str
    text: str
    needed: list[str]
    exit_code: int = 0


def names(count):
    return [f"{noun}_{part}" for part in PARTS for noun in NOUNS][:count]


def covered(count):
    pick = random.Random(1)
    return [(name, pick.choice([100, 100, pick.randrange(80, 99), pick.randrange(20, 80)])) for name in names(count)]


def passes(count=300):
    return "".join(
        f"tests/test_{NOUNS[n % 12]}.py::test_{PARTS[n % 11]}_{n} PASSED [{n // 3:3}%]\n" for n in range(count)
    )


def istanbul(count):
    rule = "-" * 24 + "|---------|----------|---------|---------|-------------------\n"
    text = "".join(f" ✓ src/{name}.test.ts (4 tests) {len(name)}ms\n" for name in names(count))
    text += f"\n{rule}File                    | % Stmts | % Branch | % Funcs | % Lines | Uncovered Line #s\n{rule}"
    for name, share in covered(count):
        cells = f"{share:7} | {share:8} | {share:7} | {share:7} | {'' if share == 100 else f'12-{share}':<18}"
        text += f" {name + '.ts':<23}| {cells}\n"
    low = [f"{name + '.ts':<23}| {share:7}" for name, share in covered(count) if share < 80]
    return Printed("npx vitest run --coverage", text + rule, [*low, "% Stmts"])


def pytest_cov(count, verdict="", exit_code=0):
    rows = {f"src/shop/{name}.py".ljust(34) + f"{200:6}{200 - 2 * n:7}{n:6}%": n for name, n in covered(count)}
    text = f"{passes()}\n---------- coverage: platform linux, python 3.12.1 ----------\n"
    text += f"{'Name':34} Stmts   Miss  Cover   Missing\n{'-' * 64}\n"
    text += "".join(f"{row}{f'   {n}-{n + 9}, 140' * (n < 100)}\n" for row, n in rows.items())
    text += f"{'-' * 64}\n{'TOTAL':34} 28800   4100    86%\n{verdict}===== 300 passed in 9.1s =====\n"
    return Printed("pytest -v --cov", text, [*(row for row in rows if rows[row] < 80), "Stmts", "TOTAL"], exit_code)


def go_cover_func():
    rows = {f"example.test/shop/{name}.go:{len(name)}:\t\tNew{name.title()}\t\t{n}.0%": n for name, n in covered(144)}
    rows |= {row.replace("New", "Close"): n for row, n in rows.items()}
    text = "".join(f"{row}\n" for row in rows) + "total:\t\t\t(statements)\t86.1%\n"
    return Printed("go tool cover -func=c.out", text, [row for row in rows if rows[row] < 80])


def go_cover_packages():
    rows = [f"ok  \texample.test/shop/{name}\t0.{n}s\tcoverage: {n}.0% of statements" for name, n in covered(70)]
    return Printed("go test -cover ./...", "\n".join(rows) + "\n", rows)


def go_benchmarks(subjects, sizes, runs=1):
    rows = [
        f"Benchmark{noun.title()}/size={size}-8   \t{9999 // size:>9}\t{size * 7.3:>10.1f} ns/op\t{size:>8} B/op"
        for noun in NOUNS[:subjects]
        for size in range(1, sizes + 1)
    ]
    return Printed(
        "go test -bench=.",
        "goos: linux\n" + "".join(f"{row}\n" * runs for row in rows) + "PASS\nok  \tshop\t61.2s\n",
        rows,
    )


def durations():
    rows = [f"{9 / (n + 1):.2f}s call     tests/test_{name}.py::test_{name}_works" for n, name in enumerate(names(110))]
    text = f"{passes()}===== slowest durations =====\n" + "\n".join(rows) + "\n===== 300 passed in 61s =====\n"
    return Printed("pytest -v --durations=0", text, rows)


def criterion():
    text, needed = "".join(f"   Compiling {name} v0.1.0\n" for name in names(80)), []
    for n, name in enumerate(names(24)):
        verdict = "Performance has regressed." if n % 5 == 4 else "No change in performance detected."
        result = f"{name:24}time:   [{n}.02 µs {n}.25 µs {n}.50 µs]\n"
        result += f"{'':24}change: [+{n}.1% +{n}.4% +{n}.9%] (p = 0.01 < 0.05)\n{'':24}{verdict}\n"
        steps = ("", ": Warming up for 3.0000 s", ": Collecting 100 samples in estimated 5.0 s", ": Analyzing")
        text += "".join(f"Benchmarking {name}{step}\n" for step in steps) + result
        text += f"Found {n} outliers among 100 measurements ({n}.00%)\n  {n} ({n}.00%) high mild\n"
        needed.append(result)
    return Printed("cargo bench", text, needed)


def jmh():
    cases = [(f"Shop.{noun}", size) for noun in NOUNS for size in (10, 100, 1000, 10000)]
    rounds = "".join(f"Iteration {n:3}: {n * 3.7:.3f} ns/op\n" for n in range(1, 21))
    text = "".join(f"# Benchmark: {name}\n# Parameters: (size = {size})\n{rounds}\n" for name, size in cases)
    rows = [f"{name:20}{size:8}  avgt   20  {size * 1.7:10.3f} ±  {size / 90:7.3f}  ns/op" for name, size in cases]
    header = "Benchmark             (size)  Mode  Cnt       Score      Error  Units"
    return Printed("./gradlew jmh", text + "\n".join([header, *rows, "", "BUILD SUCCESSFUL in 9m\n"]), [header, *rows])


def pytest_benchmark():
    rows = [f"test_{name}".ljust(30) + f"{n * 9.1:>14.4f} ({n}.0){'':6}" * 7 for n, name in enumerate(names(55))]
    header = "Name (time in ns)".ljust(30) + "".join(f"{title:>26}" for title in ["Min", "Max", "Mean", "IQR"])
    return Printed("pytest -v", passes() + "\n".join([header, *rows, "===== 300 passed in 9s ====="]), [header, *rows])


def bundle_sizes():
    rows = [
        f"dist/assets/{name}-B{n:x}xQ.js".ljust(44) + f"{n * 3.1:7.2f} kB │ gzip: {n:4} kB"
        for n, name in enumerate(names(110))
    ]
    text = "".join(f"transforming ({n}) src/{name}.tsx\n" for n, name in enumerate(names(144) * 2))
    return Printed("npm run build", text + "\n".join(rows) + "\n✓ built in 9.12s\n", rows)


def webpack_assets():
    rows = [f"asset {name}.js {n * 3 + 1} KiB [emitted] (name: {name})" for n, name in enumerate(names(120))]
    text = "".join(f"<s> [webpack.Progress] {n // 6}% building {n}/600 modules\n" for n in range(600))
    return Printed("npm run build", text + "\n".join(rows) + "\nwebpack 5.90.0 compiled successfully\n", rows)


def outdated():
    rows = [
        f"{name:20}{n:3}.1.0  {n:3}.4.2  {n + 1:3}.0.0  node_modules/{name:20}  shop"
        for n, name in enumerate(names(100))
    ]
    header = "Package             Current   Wanted   Latest  Location                           Depended by"
    return Printed("npm outdated", "\n".join([header, *rows, ""]), rows, 1)


def audit():
    def advisory(n, name):
        return (
            f"{name}  <{n}.2.1\nSeverity: {('moderate', 'high', 'low', 'critical')[n % 4]}\n"
            f"Prototype Pollution in {name} - https://advisories.example.test/GHSA-{n:04}\n"
            f"fix available via `npm audit fix`\nnode_modules/{name}\n  {name}-cli  <={n}.0.0\n"
            f"  Depends on vulnerable versions of {name}\n  node_modules/{name}-cli\n\n"
        )

    text = "# npm audit report\n\n" + "".join(advisory(*each) for each in enumerate(names(70))) + "70 vulnerabilities\n"
    return Printed("npm audit", text, [f"{name}  <{n}.2.1" for n, name in enumerate(names(70))], 1)


def lint_counts():
    rows = [
        f"{900 // (n + 1):5}\tE{n + 100}\t[*] {name.replace('_', '-')}-is-unused" for n, name in enumerate(names(140))
    ]
    return Printed("make lint-stats", "\n".join(rows) + "\nFound 4100 errors.\n", rows, 1)


def manifests(command):
    def resource(noun, kind):
        labels = "".join(f"    app.kubernetes.io/{part}: shop-1.4.2\n" for part in PARTS[:6])
        limits = "".join(f"            {part}: {len(part)}00m\n" for part in PARTS)
        return (
            f"---\n# Source: shop/templates/{kind.lower()}.yaml\napiVersion: v1\nkind: {kind}\nmetadata:\n"
            f"  name: shop-{noun}-{kind.lower()}\n  labels:\n{labels}spec:\n  replicas: {9 if noun == 'tax' else 2}\n"
            f"  template:\n    spec:\n      containers:\n        - name: app\n          limits:\n{limits}"
        )

    every = [(noun, kind) for noun in NOUNS for kind in ("Service", "Deployment", "Job")]
    needed = [f"kind: {kind}\nmetadata:\n  name: shop-{noun}-{kind.lower()}\n" for noun, kind in every]
    return Printed(command, "".join(resource(*each) for each in every), [*needed, "replicas: 9"])


def tree(command, branches, entry, conflict, margin="", before="", after=""):
    """20 of 576 entries are conflicts."""
    fork, stem = branches
    lines, needed = [], []
    for n, name in enumerate(names(144)):
        lines.append(fork + entry.format(name, "1.2.0"))
        for inner in (f"{name}_core", f"{name}_io", PARTS[n % 12]):
            is_conflict = n % 7 == 6 and inner.endswith("_io")
            lines.append(stem + fork + (conflict if is_conflict else entry).format(inner, "2.0.1"))
            needed += [lines[-1]] * is_conflict
    return Printed(command, before + "".join(f"{margin}{line}\n" for line in lines) + after, needed)


def cargo_tree():
    printed = tree("cargo tree", ("├── ", "│   "), "{} v{}", "{} v{}")
    older = [f"├── {line.split()[-2]} v0.9.0" for line in printed.needed]
    return printed._replace(text=printed.text + "\n".join(older) + "\n", needed=printed.needed + older)


def pipdeptree():
    printed = tree("pipdeptree", ("- ", "  "), "{} [required: Any, installed: {}]", "{} [required: <2, installed: {}]")
    warned = [f"* {name}==1.2.0\n{line[1:]}\n" for name, line in zip(names(20), printed.needed, strict=True)]
    warning = f"Warning!!! Possibly conflicting dependencies found:\n{''.join(warned)}{'-' * 72}\n"
    return printed._replace(text=warning + printed.text, needed=warned)


def npm_view():
    versions = [f"{major}.{minor}.{patch}" for major in range(1, 5) for minor in range(11) for patch in range(3)]
    package = {
        "name": "shop",
        "versions": versions,
        "time": {f"v{version}": f"2024-01-01T10:{n % 60:02}:00.000Z" for n, version in enumerate(versions)},
        "contributors": [f"{name} of {part} <{name}@example.test>" for name in names(60) for part in PARTS[:3]],
        "dependencies": dict.fromkeys(names(60), "^1.0.0"),
    }
    return Printed("npm view shop --json", json.dumps(package, indent=2), [f'"{version}"' for version in versions])


def hits(count):
    rows = [
        f"src/{name}_{n}.py:{n}:    total = charge(order, {name}, retries={n})" for n, name in enumerate(names(144) * 2)
    ]
    return Printed(
        "grep -rn charge src", "\n".join(rows[:count]) + "\n", [row.split("    ")[1] for row in rows[:count]]
    )


def terraform_plan():
    fields = "".join(f'      + {part:12} = "{part}-default"\n' for part in PARTS)
    text = "".join(
        f'  # aws_queue.{name} will be created\n  + resource "aws_queue" "{name}" {{\n{fields}    }}\n\n'
        for name in names(70)
    )
    needed = [f"aws_queue.{name} will be created" for name in names(70)]
    return Printed("terraform plan", text + "Plan: 70 to add, 0 to change, 0 to destroy.\n", needed)


_DOWNLOADS = "".join(f"[INFO] Downloading from central: https://repo.example.test/{name}.pom\n" for name in names(144))
PRINTED = {
    "istanbul": istanbul(96),
    "istanbul, more than fits": istanbul(144),
    "pytest-cov": pytest_cov(144),
    "pytest-cov under its threshold": pytest_cov(144, "FAIL Required test coverage of 90% not reached.\n", 1),
    "go cover -func": go_cover_func(),
    "go test -cover": go_cover_packages(),
    "go benchmarks": go_benchmarks(12, 4),
    "go benchmarks of one subject": go_benchmarks(1, 60),
    "go benchmarks, ten runs of each": go_benchmarks(12, 4, 10),
    "durations": durations(),
    "criterion": criterion(),
    "pytest-benchmark": pytest_benchmark(),
    "jmh": jmh(),
    "bundle sizes": bundle_sizes(),
    "webpack assets": webpack_assets(),
    "npm outdated": outdated(),
    "npm audit": audit(),
    "lint counts": lint_counts(),
    "helm template": manifests("helm template shop ./chart"),
    "manifests from make": manifests("make manifests"),
    "maven tree": tree(
        "mvn dependency:tree -Dverbose",
        ("+- ", "|  "),
        "org.shop:{}:jar:{}:compile",
        "(org.shop:{}:jar:{}:compile - omitted for conflict with 2.4.0)",
        "[INFO] ",
        _DOWNLOADS,
        "[INFO] BUILD SUCCESS\n",
    ),
    "gradle tree": tree("./gradlew dependencies", ("+--- ", "|    "), "org.shop:{}:{}", "org.shop:{}:{} -> 2.4.0"),
    "npm tree": tree("npm ls --all", ("├─┬ ", "│ "), "{}@{}", '{}@{} invalid: "^3" from shop')._replace(exit_code=1),
    "cargo tree": cargo_tree(),
    "pipdeptree": pipdeptree(),
    "npm view": npm_view(),
    "hits just over the limit": hits(150),
    "terraform plan": terraform_plan(),
}
