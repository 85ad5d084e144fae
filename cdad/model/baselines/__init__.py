"""The paper's k-means, and its ways of counting categories."""
