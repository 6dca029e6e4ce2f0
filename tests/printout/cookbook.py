"""Identities of the Matrix Cookbook's chapter on derivatives, from all eight of its sections.

Each is a formula, what to differentiate by, and the book's result in our notation. A model
wrote them down from memory of the book, so the tests compute each result too.
"""

SQUARE = "X: square; "
IDENTITIES = {
    "determinants": [
        ("det(X)", "X", "det(X) X⁻ᵀ"),
        (SQUARE + "A: square; det(A @ X @ B)", "X", "det(A X B) X⁻ᵀ"),
        ("A: symmetric; det(X.T @ A @ X)", "X", "2 det(Xᵀ A X) A X (Xᵀ A X)⁻¹"),
        ("log(det(X))", "X", "(X⁻¹)ᵀ"),
        ("det(X^3)", "X", "3 det(X³) X⁻ᵀ"),
    ],
    "inverses": [
        ("a.T @ inv(X) @ b", "X", "-X⁻ᵀ a bᵀ X⁻ᵀ"),
        ("trace(A @ inv(X) @ B)", "X", "-(X⁻¹ B A X⁻¹)ᵀ"),
        ("trace(inv(X + A))", "X", "-((X + A)⁻¹ (X + A)⁻¹)ᵀ"),
    ],
    "eigenvalues": [("sum(eigvalsh(X))", "X", "I")],
    "matrices, vectors and scalar forms": [
        ("b.T @ X.T @ X @ c", "X", "X (b cᵀ + c bᵀ)"),
        ("(B @ x + b).T @ C @ (D @ x + d)", "x", "Bᵀ C (D x + d) + Dᵀ Cᵀ (B x + b)"),
        ("x.T @ B @ x", "x", "(B + Bᵀ) x"),
        ("(X @ b + c).T @ D @ (X @ b + c)", "X", "(D + Dᵀ) (X b + c) bᵀ"),
        ("W: symmetric; (x - A @ s).T @ W @ (x - A @ s)", "s", "-2 Aᵀ W (x - A s)"),
    ],
    "traces": [
        ("trace(A @ X @ B)", "X", "Aᵀ Bᵀ"),
        ("trace(B.T @ X.T @ C @ X @ B)", "X", "Cᵀ X B Bᵀ + C X B Bᵀ"),
        ("trace((A @ X @ B + C) @ (A @ X @ B + C).T)", "X", "2 Aᵀ (A X B + C) Bᵀ"),
        ("trace(X @ X @ X)", "X", "3 (X²)ᵀ"),
        (
            "C: symmetric; trace(inv(X.T @ C @ X) @ A)",
            "X",
            "-(C X (Xᵀ C X)⁻¹) (A + Aᵀ) (Xᵀ C X)⁻¹",
        ),
    ],
    "vector norms": [
        ("norm(x - a)", "x", "(x - a)/‖x - a‖"),
        ("(x - a) / norm(x - a)", "x", "I/‖x - a‖ - (x - a) (x - a)ᵀ/‖x - a‖³"),
    ],
    "matrix norms": [("norm(X)**2", "X", "2 X")],
    "structured matrices": [
        ("X: symmetric; trace(A @ X)", "X", "A + Aᵀ - A ⊙ I"),
        ("trace(A @ diag(x))", "x", "diag(A)"),
    ],
}
