"""Classifies documents by their word counts, which stay a SciPy sparse matrix throughout."""

import numpy as np
from scipy.optimize import minimize
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import symgrad

TOPICS, VOCABULARY = 4, 5000


def corpus(count, rng):
    """Made-up documents. Words follow Zipf's law, and each topic favours some of them."""
    weights = np.exp(0.5 * rng.standard_normal((TOPICS, VOCABULARY))) / np.arange(
        10, VOCABULARY + 10
    )
    topics = rng.integers(TOPICS, size=count)
    shares = np.cumsum(weights, axis=1) / weights.sum(axis=1, keepdims=True)
    words = (np.searchsorted(shares[topic], rng.random(40)) for topic in topics)
    return [" ".join(f"word{number}" for number in text) for text in words], topics


def main():
    texts, topics = corpus(3000, np.random.default_rng(0))
    vectorizer = CountVectorizer()
    X, y = vectorizer.fit_transform(texts[:2000]), topics[:2000]
    X_test, y_test = vectorizer.transform(texts[2000:]), topics[2000:]

    net = symgrad.load("bag_of_words").compile()
    params = net.init_params(words=X.shape[1], classes=TOPICS)
    fun, x0 = net.objective(params, X, y, C=0.1)
    result = minimize(fun, x0, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-8})
    params = net.unflatten(result.x, like=params)
    ours = np.exp(net.predict(params, X_test))

    peer = LogisticRegression(C=0.1, tol=1e-8, max_iter=1000).fit(X, y)
    theirs = peer.predict_proba(X_test)

    print(f"{X.shape[0]} documents, {X.shape[1]} words, {X.nnz} entries")
    for name, probabilities in ("symgrad", ours), ("scikit-learn", theirs):
        print(f"{name}: {np.mean(probabilities.argmax(axis=1) == y_test):.1%} of held-out topics")
    print(f"weights within {np.abs(params['W'].T - peer.coef_).max():.0e}")
    print(f"probabilities within {np.abs(ours - theirs).max():.0e}")


if __name__ == "__main__":
    main()
