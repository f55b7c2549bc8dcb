# The next item in a shop, from a file of `user,item` in each user's order, with no times:
#   monolith train examples/amazon.yaml --data amazon-beauty.csv.gz
name: amazon
recommend: {user: user, item: item}
