// The types of a function's result and arguments, as `Fact::Function` writes them.

#include <cstddef>
#include <iostream>
#include <string>
#include <type_traits>

template <class T, class = void>
constexpr bool IS_COMPLETE = false;
template <class T>
constexpr bool IS_COMPLETE<T, decltype(void(sizeof(T)))> = true;

template <class T>
std::string form() {
  if constexpr (std::is_pointer_v<T>) return "*" + form<std::remove_pointer_t<T>>();
  else if constexpr (std::is_void_v<T> || !IS_COMPLETE<T>) return "v";
  else if constexpr (std::is_class_v<T>) return "s" + std::to_string(sizeof(T));
  else if constexpr (std::is_floating_point_v<T>) return "f";
  else return "i" + std::to_string(sizeof(T));
}

template <class Result, class... Arguments>
std::string forms(Result (*)(Arguments...)) {
  return (form<Result>() + ... + (" " + form<Arguments>()));
}
