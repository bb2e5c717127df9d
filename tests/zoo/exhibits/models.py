"""Fitted models, whose libraries have threads of their own."""

from zoo.exhibit import Exhibit, Export, Try

EXHIBITS = [
    Exhibit(
        "scikit-learn",
        setup=[
            """
            import numpy as np
            from sklearn.cluster import KMeans
            from sklearn.linear_model import LinearRegression
            X = np.random.default_rng(0).normal(size=(300, 2)); y = X @ [2, 3]
            model = LinearRegression().fit(X, y)
            clusters = KMeans(2, n_init=1, random_state=0).fit(X)  # This uses OpenMP.
            """
        ],
        known=["y", "model.coef_"],
        foreign=["model"],
        exports=[Export("X", "npy")],
        work="clusters.predict(X)",
        tries=[
            Try("round(model.score(X, y), 6)"),
            Try("model.fit(X, -y).coef_.round(6).tolist()"),
            Try("np.bincount(clusters.set_params(n_clusters=3).fit(X).labels_).tolist()"),
        ],
        undos=["model.fit(X, -y); clusters.set_params(n_clusters=3).fit(X)"],
        probes=["model.coef_.round(6).tolist(), clusters.n_clusters"],
        next_cells=["np.bincount(clusters.fit(X).labels_)"],
    ),
    Exhibit(
        "statsmodels",
        setup=[
            """
            import numpy as np, statsmodels.api as sm
            x = np.arange(20.0); fit = sm.OLS(2 * x + np.sin(x), sm.add_constant(x)).fit()
            """
        ],
        known=["x"],
        touchy=["fit.rsquared"],
        tries=[Try("float(fit.rsquared.round(6))"), Try("x[:2].tolist()")],
        undos=["fit.params[0] = 9; fit.rsquared"],
        probes=["sorted(fit._results._cache)"],
        next_cells=["fit.params.round(6)"],
    ),
]
