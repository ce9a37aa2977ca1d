/* Finds a route's template, such as `/orders/{id}`, where each framework keeps it. */
#include "bindings/requests.h"

/* clang-format off */
#define NAMES(X) \
    X(route, "route") X(path, "path") X(method, "method") \
    X(websocket, "WEBSOCKET") X(fastapi, "fastapi") X(included, "effective_route_context") \
    X(mounted, "app_root_path") X(flask, "werkzeug.request") X(url_rule, "url_rule") \
    X(bottle, "bottle.route") X(rule, "rule") X(wsgi_method, "REQUEST_METHOD")
/* clang-format on */
#define FROM_PYTHON(X)                                                                             \
    X(texts) X(route_text) X(of_nested_route) X(of_calling_django_handler) X(NO_ROUTE)

#define DECLARE(name, ...) PyObject *name;
static struct {
    NAMES(DECLARE)
} names;
static struct {
    FROM_PYTHON(DECLARE)
} routes;

int routes_set_up(PyObject *module)
{
#define INTERN(name, text) (names.name = PyUnicode_InternFromString(text)) &&
#define FETCH(name) (routes.name = PyObject_GetAttrString(module, #name)) &&
    return NAMES(INTERN) FROM_PYTHON(FETCH) true ? 0 : -1;
}

/* These return new references, and NULL with no exception for what is missing. */
static PyObject *item(PyObject *dict, PyObject *key)
{
    PyObject *value = NULL;
    if (dict == NULL || key == NULL || !PyDict_Check(dict))
        return NULL;
#if PY_VERSION_HEX >= 0x030D0000
    if (PyDict_GetItemRef(dict, key, &value) < 0)
        PyErr_Clear();
#else
    value = Py_XNewRef(PyDict_GetItem(dict, key));
#endif
    return value;
}

/* This one and the next take over the reference to their first argument. */
static PyObject *item_of(PyObject *dict, PyObject *key)
{
    PyObject *value = item(dict, key);
    Py_XDECREF(dict);
    return value;
}

static PyObject *attribute_of(PyObject *object, PyObject *name)
{
    PyObject *value = object && object != Py_None ? PyObject_GetAttr(object, name) : NULL;
    if (value == NULL && object != NULL)
        PyErr_Clear();
    Py_XDECREF(object);
    return value;
}

/* Takes over both references. */
static PyObject *text_of(PyObject *method, PyObject *template)
{
    PyObject *text = item_of(item(routes.texts, template), method);
    if (text == NULL && method != NULL)
        text = PyObject_CallFunctionObjArgs(routes.route_text, method, template, NULL);
    Py_XDECREF(method);
    Py_DECREF(template);
    return text;
}

/* Starlette and FastAPI put the route in the scope. Newer FastAPI leaves an included router's
 * prefix out of the route itself. */
PyObject *route_of_asgi_scope(PyObject *scope, bool is_last_chance)
{
    PyObject *template =
        attribute_of(item_of(item(scope, names.fastapi), names.included), names.path);
    if (template == NULL || (PyUnicode_Check(template) && PyUnicode_GET_LENGTH(template) == 0))
        Py_XSETREF(template, attribute_of(item(scope, names.route), names.path));
    PyObject *mounted = item(scope, names.mounted);
    if (template == NULL || mounted != NULL) {
        PyObject *arguments[] = {scope, template ? template : Py_None,
                                 is_last_chance ? Py_True : Py_False};
        Py_XSETREF(template, PyObject_Vectorcall(routes.of_nested_route, arguments, 3, NULL));
    }
    Py_XDECREF(mounted);
    if (template == NULL || template == Py_None)
        return template;
    PyObject *method = item(scope, names.method);
    return text_of(method ? method : Py_NewRef(names.websocket), template);
}

/* Flask keeps its request there until the response has begun. Bottle leaves its route. */
PyObject *route_of_wsgi_environ(PyObject *environ, bool is_last_chance)
{
    PyObject *template =
        attribute_of(attribute_of(item(environ, names.flask), names.url_rule), names.rule);
    if (template == NULL)
        template = attribute_of(item(environ, names.bottle), names.rule);
    if (template == NULL && !is_last_chance)
        return NULL;
    return text_of(item(environ, names.wsgi_method),
                   template ? template : Py_NewRef(routes.NO_ROUTE));
}

PyObject *route_of_calling_django_handler(void)
{
    return PyObject_CallNoArgs(routes.of_calling_django_handler);
}
