#include <gtest/gtest.h>

extern "C" {
#include "libs/symbols/demangle.h"
#include "libs/symbols/function_path.h"
}

namespace {

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

template <typename Convert> void expect(Convert convert, Cases cases) {
    for (const auto &[input, expected] : cases) {
        buffer out = {};
        convert(input.c_str(), &out);
        EXPECT_EQ(reinterpret_cast<const char *>(out.data), expected) << input;
        buffer_cleanup(&out);
    }
}

TEST(Demangle, KnowsCxxAndBothOfRustsManglings) {
    expect(demangle,
           {
               {"main", "main"},
               {"_ZN4shop3Bag5countEi", "shop::Bag::count(int)"},
               {"_Z3addii.cold", "add(int, int) [clone .cold]"},
               {"_Z3addii@plt", "add(int, int)@plt"},
               {"_ZN4shop3run17h0123456789abcdefE", "shop::run"},
               {"_ZN4shop3run17h0123456789abcdefE.llvm.123", "shop::run"},
               {"_ZN4shop3run28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
                "shop::run::{{closure}}"},
               {"_ZN4shop15gr$uf6$$udf$e_217h0123456789abcdefE", "shop::größe_2"},
               {"_ZN35_$LT$shop..B$ue4$r$u20$as$u20$T$GT$1f17h0123456789abcdefE",
                "<shop::Bär as T>::f"},
               {"_ZN33drop$LT$fn$LP$$RP$$u20$.$GT$u$GT$17h0123456789abcdefE", "drop<fn() ->u>"},
               {"_ZN4a$u117h0123456789abcdefE", "a$u1"},
               {"_ZN4shop17h0123456789abcdefEi", "shop::h0123456789abcdef(int)"},
               {"_RNCNvCs1234_4shop3run0B3_", "shop::run::{closure#0}"},
               {"_RINvCs1234_4shop3sumhEB2_", "shop::sum::<u8>"},
           });
}

TEST(Demangle, LeavesAloneWhatIsWrongOrEndless) {
    std::string endless = "_Z1f1AIiE";
    for (char c = '0'; c < '9'; c++)
        endless += std::string("S_IS") + c + "_S" + c + "_S" + c + "_S" + c + "_E";
    std::string huge = "_Z9000" + std::string(9000, 'a') + "v";
    expect(demangle,
           {{"_Z", "_Z"}, {"_R", "_R"}, {"_ZN4sh", "_ZN4sh"}, {endless, endless}, {huge, huge}});
}

TEST(FunctionTemplate, HasNoArguments) {
    expect(function_template,
           {
               {"main", "main"},
               {"std::map<int, std::less<int>>::emplace<int &>", "std::map<$>::emplace<$>"},
               {"std::basic_ostream<char>::operator<<", "std::basic_ostream<$>::operator<<"},
               {"bool operator< <int>(A<int>)", "bool operator< <$>(A<$>)"},
               {"f<(1 > 2), auto () -> int>::operator->", "f<$>::operator->"},
           });
}

TEST(FunctionPath, OfRust) {
    expect(function_path, {
                              {"shop::sum::<u8, Vec<u8>>", "shop::sum"},
                              {"<shop::Bag<T> as shop::Count<u8>>::count", "shop::Bag::count"},
                              {"<alloc::vec::Vec<T, A>>::push", "alloc::vec::Vec::push"},
                              {"shop::run::{closure#0}", "shop::run"},
                              {"<shop::run::{closure#0} as core::ops::FnOnce<()>>::call_once",
                               "shop::run::call_once"},
                              {"shop::run::{{closure}}::{{closure}}", "shop::run"},
                              {"<shop::A as core::ops::FnOnce<()>>::call_once::{shim:vtable#0}",
                               "shop::A::call_once"},
                              {"core::ops::function::FnOnce::call_once{{vtable.shim}}",
                               "core::ops::function::FnOnce::call_once"},
                              {"<&mut shop::Bag<u8> as core::fmt::Debug>::fmt", "shop::Bag::fmt"},
                              {"shop::apply::<fn(u8) -> u8>", "shop::apply"},
                              {"alloc::vec::Vec<T,A>::push", "alloc::vec::Vec::push"},
                              {"shop::run::{closure#0}::helper", "shop::run::helper"},
                              {"shop::größe", "shop::größe"},
                          });
}

TEST(FunctionPath, OfCAndCxx) {
    expect(function_path,
           {
               {"parse.constprop.0", "parse"},
               {"add(int, int) [clone .cold]", "add"},
               {"shop::Bag<int>::count() const", "shop::Bag::count"},
               {"std::vector<int, std::allocator<int> > shop::make<int>(int)", "shop::make"},
               {"unsigned long const* shop::find<char>(char)", "shop::find"},
               {"shop::Bag<int>::~Bag()", "shop::Bag::~Bag"},
               {"shop::name[abi:cxx11]()", "shop::name"},
               {"shop::(anonymous namespace)::helper(int)", "shop::helper"},
               {"non-virtual thunk to shop::Bag::count()", "shop::Bag::count"},
               {"void shop::fill<(1)>(2)>()", "shop::fill"},
               {"decltype ({parm#1}+{parm#2}) shop::add<int>(int, int)", "shop::add"},
               {"[libc.so.6]", "[libc.so.6]"},
           });
}

TEST(FunctionPath, OfOperatorsAndLambdas) {
    expect(
        function_path,
        {
            {"shop::Bag<int>::operator<(shop::Bag<int> const&) const", "shop::Bag::operator<"},
            {"bool shop::operator< <int>(Bag<int>, Bag<int>)", "shop::operator<"},
            {"std::ostream& shop::operator<< <int>(std::ostream&, Bag<int>)", "shop::operator<<"},
            {"shop::Ptr<int>::operator->()", "shop::Ptr::operator->"},
            {"shop::Bag<int>::operator>>=(int)", "shop::Bag::operator>>="},
            {"shop::Bag::operator<=>(shop::Bag const&) const", "shop::Bag::operator<=>"},
            {"shop::Less::operator()(int, int) const", "shop::Less::operator()"},
            {"shop::Bag::operator[](int)", "shop::Bag::operator[]"},
            {"shop::Bag::operator bool() const", "shop::Bag::operator bool"},
            {"operator new[](unsigned long)", "operator new[]"},
            {"shop::operators(int)", "shop::operators"},
            {"shop::run()::{lambda(int)#1}::operator()(int) const", "shop::run"},
            {"auto shop::run()::{lambda(auto:1)#2}::operator()<int>(int) const", "shop::run"},
            {"shop::run()::$_0::operator()(int) const", "shop::run"},
            {"shop::run()::$_1::__invoke(int)", "shop::run"},
            {"main::{lambda()#1}::operator()() const::{lambda()#1}::_FUN()", "main"},
        });
}

} // namespace
