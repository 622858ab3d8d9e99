"""The module `qt` as PythonQt makes it, over PySide6.

A Q_PROPERTY is an attribute and hides its getter; there are no keyword arguments and no new attributes; enums are
integers; a slot gets only as many arguments as it has room for, and its exceptions are swallowed.
"""

import enum
import inspect
import sys
import types
import weakref

import numpy as np
import shiboken6
from driving import faults
from PySide6 import QtCore, QtGui, QtWidgets

used = set()
"""(class, name) of every member that the module, or Slicer on its behalf, has reached through a proxy."""

_WRAPPED = shiboken6.Shiboken.Object
_ENUM_ARGUMENTS = {"setCheckState": QtCore.Qt.CheckState, "setFlags": QtCore.Qt.ItemFlag}
_PLAIN = {str, bool, int, float, type(None)}
_proxy_classes, _properties = {}, {}
_proxies = weakref.WeakValueDictionary()


class _Enum(int):
    def __new__(cls, native):
        number = super().__new__(cls, native.value)
        number._native = native
        return number


def wrap(value):
    if type(value) in _PLAIN:
        return value
    if isinstance(value, enum.Enum):
        return _Enum(value)
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, type):
        return proxy_class(value)
    if isinstance(value, _WRAPPED):
        proxy = _proxies.get(id(value))
        return _bound(object.__new__(proxy_class(type(value))), value) if proxy is None else proxy
    return value


def unwrap(value):
    if type(value) in _PLAIN:
        return value
    if isinstance(value, _Proxy | _Enum | _ProxyClass):
        return value._native
    if isinstance(value, list | tuple):
        return list(map(unwrap, value))
    return value.item() if isinstance(value, np.generic) else value


def proxy_class(native):
    if native not in _proxy_classes:
        _proxy_classes[native] = _ProxyClass(native.__name__, (_Proxy,), {"_native": native})
    return _proxy_classes[native]


def qt_module():
    def find(name):
        found = [getattr(part, name) for part in (QtCore, QtGui, QtWidgets) if name[0] == "Q" and hasattr(part, name)]
        if not found:
            raise AttributeError(f"module 'qt' has no attribute '{name}'")
        return proxy_class(found[0])

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module


class _ProxyClass(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        _note(cls._native, name)
        return _member(getattr(cls._native, name), name)


class _Proxy(metaclass=_ProxyClass):
    def __init__(self, *arguments, **keywords):
        _note(self._native, "")
        _bound(self, _call(self._native, "", arguments, keywords))
        if any("eventFilter" in vars(base) for base in type(self).__mro__):
            self._native.eventFilter = lambda watched, event: self.eventFilter(wrap(watched), wrap(event))

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        native = self._native
        if not shiboken6.isValid(native):
            raise ValueError(f"Trying to use '{name}' of a destroyed {type(native).__name__}")
        _note(type(native), name)
        if isinstance(native, QtCore.QObject):
            return _object_member(native, name)
        return _member(getattr(native, name), name)

    def __setattr__(self, name, value):
        native = self._native
        if not name.startswith("_"):
            _note(type(native), name)
        if found := _property(native, name):
            if not (found.isWritable() and native.setProperty(found.name(), _coerced(found, value))):
                raise AttributeError(f"Property '{name}' does not accept {value!r}")
        elif type(self) is _proxy_classes[type(native)] or hasattr(native, name):
            raise AttributeError(f"'{name}' is no property of the C++ class {type(native).__name__}")
        else:
            object.__setattr__(self, name, value)


class _Signal:
    def __init__(self, native, method):
        self._owner = native
        self._name = _text(method.name())
        self._arity = method.parameterCount()

    def connect(self, slot):
        count = min(self._arity, _room(slot))

        def deliver(*arguments):
            try:
                slot(*wrap(arguments[:count]))
            except Exception as error:
                faults.report_exception(error)

        # PySide chooses among a signal's overloads by how many arguments the receiver names.
        receivers = (lambda: deliver(), lambda a: deliver(a), lambda a, b: deliver(a, b))
        getattr(self._owner, self._name).connect(receivers[self._arity])
        self._connections().append((self._name, slot, receivers[self._arity]))
        return True

    def disconnect(self, slot):
        found = [entry for entry in self._connections() if entry[:2] == (self._name, slot)]
        for entry in found:
            getattr(self._owner, self._name).disconnect(entry[2])
            self._connections().remove(entry)
        return bool(found)

    def emit(self, *arguments):
        getattr(self._owner, self._name).emit(*unwrap(arguments))

    def _connections(self):
        return vars(self._owner).setdefault("_connections", [])


def _note(kind, name):
    if (kind, name) in used:
        return
    frame = sys._getframe(2)
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    if frame.f_globals.get("__name__", "").startswith(("LungCancerSeg", "slicer")):
        used.add((kind, name))


def _bound(proxy, native):
    object.__setattr__(proxy, "_native", native)
    _proxies[id(native)] = proxy
    return proxy


def _object_member(native, name):
    if found := _property(native, name):
        return wrap(getattr(native, name)() if found.isEnumType() else native.property(found.name()))
    if name in ("connect", "disconnect"):
        return lambda signature, slot: bool(signal := _signal(native, signature)) and getattr(signal, name)(slot)
    if name == "className":
        return lambda: type(native).__name__
    if isinstance(getattr(type(native), name, None), QtCore.Signal):
        return _Signal(native, next(method for method in _methods(native) if _text(method.name()) == name))
    if hasattr(native, name):
        setter_of = _property(native, name[3:4].lower() + name[4:]) if name.startswith("set") else None
        return _member(getattr(native, name), name, setter_of)
    if name in map(_text, native.dynamicPropertyNames()):
        return wrap(native.property(name))
    for child in native.children():
        if child.objectName() == name:
            return wrap(child)
    raise AttributeError(f"{type(native).__name__} has no attribute named '{name}'")


def _member(member, name, setter_of=None):
    if isinstance(member, type) or not callable(member):
        return wrap(member)

    def method(*arguments, **keywords):
        if setter_of and len(arguments) == 1:
            arguments = [_coerced(setter_of, arguments[0])]
        return wrap(_call(member, name, arguments, keywords))

    return method


def _call(function, name, arguments, keywords):
    if keywords:
        raise ValueError("PythonQt takes no keyword arguments")
    arguments = unwrap(arguments)
    if name in _ENUM_ARGUMENTS:
        arguments[0] = _ENUM_ARGUMENTS[name](arguments[0])
    try:
        return function(*arguments)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _property(native, name):
    key = type(native), name
    if key not in _properties:
        meta = native.metaObject() if isinstance(native, QtCore.QObject) and name != "singleShot" else None
        index = meta.indexOfProperty("objectName" if name == "name" else name) if meta else -1
        _properties[key] = meta.property(index) if index >= 0 else None
    return _properties[key]


def _coerced(found, value):
    value = unwrap(value)
    convert = {"QString": str, "bool": bool, "int": int, "double": float}.get(found.typeName())
    if convert in (int, float) and not isinstance(value, int | float):
        raise AttributeError(f"Property '{found.name()}' does not accept {value!r}")
    return convert(value) if convert else value


def _signal(native, signature):
    """A faked class maps its C++ signatures to its own in `_SIGNATURES`."""
    _note(type(native), signature)
    wanted = _text(QtCore.QMetaObject.normalizedSignature(getattr(native, "_SIGNATURES", {}).get(signature, signature)))
    for method in _methods(native):
        if method.methodType() == QtCore.QMetaMethod.MethodType.Signal and _text(method.methodSignature()) == wanted:
            return _Signal(native, method)
    faults.report(f"{type(native).__name__} has no signal {signature}")
    return None


def _methods(native):
    meta = native.metaObject()
    return map(meta.method, range(meta.methodCount()))


def _room(slot):
    """Parameters with defaults count too. What is no plain function or method gets every argument."""
    if not (inspect.isfunction(slot) or inspect.ismethod(slot)) or slot.__code__.co_flags & inspect.CO_VARARGS:
        return float("inf")
    return slot.__code__.co_argcount - inspect.ismethod(slot)


def _text(name):
    return name if isinstance(name, str) else bytes(name).decode()
