"""The pipelines that a user could assemble, each as a whole process: NAME CORPUS OUTPUT."""

import gzip
import json
import sys

import numpy as np


def is_chinese(texts):
    return sum(text.isascii() for text in texts) < len(texts) / 2


def counted(texts, cut, **options):
    from sklearn.feature_extraction.text import CountVectorizer

    def words(text):
        return [word for word in cut(text) if len(word) > 1 and word.isalpha()]

    vectorizer = CountVectorizer(
        analyzer=words, min_df=5, max_df=0.3, max_features=30_000, **options
    )
    return vectorizer.fit_transform(texts)


def som(texts):
    import rjieba
    import sparse_som

    X = counted(texts, rjieba.cut, binary=True, dtype=np.float32).sorted_indices()
    model = sparse_som.BSom(32, 32, X.shape[1])
    model.train(X, 10)
    places = model.bmus(X)
    return places[:, 0].astype(int) * 32 + places[:, 1]


def plain(texts):
    """The quickest sound way to topics without kcm."""
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    words = {"stop_words": "english"}
    if is_chinese(texts):
        import rjieba

        words = {"analyzer": lambda text: [word for word in rjieba.cut(text) if len(word) > 1]}
    vectorizer = TfidfVectorizer(min_df=5, max_df=0.3, sublinear_tf=True, dtype=np.float32, **words)
    vectors = TruncatedSVD(64, random_state=0).fit_transform(vectorizer.fit_transform(texts))
    return MiniBatchKMeans(40, random_state=0).fit_predict(normalize(vectors))


def word_lists(X):
    return [np.repeat(row.indices, row.data.astype(int)).astype(str).tolist() for row in X]


def train_lda(X, topics, seed):
    import tomotopy

    model = tomotopy.LDAModel(k=topics, seed=seed)
    for words in word_lists(X):
        model.add_doc(words or ["-1"])
    model.train(200, workers=2)
    return model


def lda(texts):
    import jieba

    return [
        document.get_topic_dist().argmax()
        for document in train_lda(counted(texts, jieba.cut), 50, 0).docs
    ]


def tags(texts):
    import jieba.analyse

    return [" ".join(jieba.analyse.extract_tags(text, 10)) for text in texts]


def bertopic(texts):
    """Each text's topic as BERTopic gives it, and with its outliers placed in the nearest
    topics."""
    from bertopic import BERTopic
    from sentence_transformers import SentenceTransformer
    from sklearn.feature_extraction.text import CountVectorizer

    kind, words = "all-MiniLM-L6-v2", CountVectorizer(stop_words="english")
    if is_chinese(texts):
        import rjieba

        kind, words = "paraphrase-multilingual-MiniLM-L12-v2", CountVectorizer(analyzer=rjieba.cut)
    vectors = SentenceTransformer(f"sentence-transformers/{kind}", device="cpu").encode(texts)
    model = BERTopic(language="multilingual", vectorizer_model=words).fit(texts, vectors)
    placed = model.reduce_outliers(texts, model.topics_, strategy="embeddings", embeddings=vectors)
    return model.topics_, placed


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    pipeline = {"plain": plain, "som": som, "lda": lda, "tags": tags, "bertopic": bertopic}[name]
    with gzip.open(source) as lines:
        np.save(target, pipeline([json.loads(line)["text"] for line in lines]))
