"""Starts Spyder, and answers a test's questions on its GUI thread. It runs in Spyder's Python."""

import ast
import json
import os
import sys
import time
import traceback
from multiprocessing.connection import Client

from jupyter_client.connect import LocalPortCache
from spyder.app import start
from spyder.config.manager import CONF

for section, option, value in json.loads(os.environ.pop("SETTINGS_FOR_SPYDER")):
    CONF.set(section, option, value)

# One that the system picks may be taken again before the kernel has started.
ports = json.loads(os.environ.pop("PORTS_FOR_KERNELS"))
LocalPortCache.find_available_port = lambda cache, ip: ports.pop()

# Spyder sets itself up as these are imported, so the settings come first.
from qtpy import QtCore, QtGui, QtWidgets  # noqa: E402
from spyder.app.mainwindow import PLUGIN_REGISTRY, MainWindow  # noqa: E402

errors = []
names = {"QtCore": QtCore, "QtGui": QtGui, "QtWidgets": QtWidgets, "errors": errors}
names.update(registry=PLUGIN_REGISTRY, time=time)


def known(function):
    names[function.__name__] = function
    return function


@known
def shell():
    return names["consoles"].get_current_shellwidget()


@known
def at_prompt():
    current = shell()
    state = current and current.kernel_handler and current.kernel_handler.connection_state
    if not (state and state.endswith("_ready")) or current._executing or current._prompt_requested:
        return False
    is_set_up = current._is_banner_shown or current.is_external_kernel
    return is_set_up and current._control.toPlainText().endswith("]: ")


@known
def middle(widget):
    point = widget.mapToGlobal(widget.rect().center())
    return point.x(), point.y()


@known
def button(text):
    toolbar = names["pane"].get_main_toolbar()
    return next(toolbar.widgetForAction(a) for a in toolbar.actions() if a.text() == text)


@known
def item(menu, text):
    action = next(action for action in menu.actions() if action.text() == text)
    point = menu.mapToGlobal(menu.actionGeometry(action).center())
    return point.x(), point.y()


@known
def marked_tabs():
    tabs = names["consoles"].get_widget().tabwidget
    return [tabs.tabText(n) for n in range(tabs.count()) if not tabs.tabIcon(n).isNull()]


@known
def link(text):
    """Where the last occurrence of some text in the Agent pane is on the screen."""
    feed = names["pane"].feed
    document = feed.document()
    flags = document.FindFlag.FindBackward | document.FindFlag.FindCaseSensitively
    cursor = document.find(text, document.characterCount() - 1, flags)
    cursor.setPosition(cursor.selectionStart() + 2)
    bar = feed.verticalScrollBar()
    if not feed.viewport().rect().contains(feed.cursorRect(cursor)):
        bar.setValue(bar.value() + feed.cursorRect(cursor).top() - 20)
    point = feed.viewport().mapToGlobal(feed.cursorRect(cursor).center())
    return point.x(), point.y()


@known
def labels(widget):
    return " ".join(label.text() for label in widget.findChildren(QtWidgets.QLabel))


@known
def menu_texts(menu):
    menu.render()
    return [action.text() for action in menu.actions()]


@known
def windows(kind):
    everything = QtWidgets.QApplication.topLevelWidgets()
    return [window for window in everything if isinstance(window, kind) and window.isVisible()]


def answer(code):
    """Run statements, and return the value of the last if it is an expression."""
    tree = ast.parse(code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, "<test>", "exec"), names)
    value = eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<test>", "eval"), names)
    return json.dumps(value, default=repr)


def serve(window):
    show_window(window)
    sys.excepthook = lambda *error: errors.append("".join(traceback.format_exception(*error)))
    plugin = window.get_plugin("spyder_jk")
    names.update(main=window, plugin=plugin, pane=plugin.get_widget())
    names.update(consoles=window.get_plugin("ipython_console"), editor=window.get_plugin("editor"))
    names["messages"] = messages = []
    plugin.sig_status_message_requested.connect(lambda text, _: messages.append(text))
    test = Client(os.path.expanduser("~/test.sock"))

    def poll():
        if test.poll():
            code = test.recv()
            try:
                test.send((True, answer(code)))
            except Exception:
                test.send((False, traceback.format_exc()))

    QtCore.QTimer(window, interval=10, timeout=poll).start()


show_window, MainWindow.post_visible_setup = MainWindow.post_visible_setup, serve
start.main()
