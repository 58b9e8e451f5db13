// Each level doubles the instances of Tree.
template <int depth, int place> struct Tree {
    Tree<depth - 1, 2 * place> left;
    Tree<depth - 1, 2 * place + 1> right;
};

template <int place> struct Tree<0, place> { char leaf; };

int size = sizeof(Tree<14, 0>);
