# MovieLens ratings.csv, as GroupLens publishes it (latest-small, 20M, 25M or 32M):
#   monolith train examples/movielens.yaml --data ml-25m/ratings.csv
name: movielens
data:
  time: timestamp  # The file is in the order of users, and is trained in the order of time.
label: {column: rating, at_least: 3.5}
features:
  user: {column: userId}
  movie: {column: movieId}
train: {holdout: 0.2}
