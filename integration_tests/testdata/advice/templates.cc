// Each level doubles the instances of Tree.
template <int depth, int place> struct Tree {
    Tree<depth - 1, 2 * place> left;
    Tree<depth - 1, 2 * place + 1> right;
};

template <int place> struct Tree<0, place> { char leaf; };

#ifdef __clang_analyzer__ // clang-tidy would take half a minute over all the levels.
int size = sizeof(Tree<2, 0>);
#else
int size = sizeof(Tree<14, 0>);
#endif
