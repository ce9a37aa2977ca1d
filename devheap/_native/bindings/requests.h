/* The middlewares' part of a request. It is in C because it runs for every request. */
#pragma once

#include <Python.h>
#include <stdbool.h>

#include "cpython/labels.h"

/* A new reference to a route's label text; NULL, perhaps with an exception, if it is unknown. At
 * the last chance, a request that matched no route gets a text that says so. */
typedef PyObject *RouteFinder(PyObject *subject, bool is_last_chance);
RouteFinder route_of_asgi_scope, route_of_wsgi_environ;
PyObject *route_of_calling_django_handler(void);

/* `module` is devheap.labels.routes, which deals with the uncommon cases. */
int routes_set_up(PyObject *module);

typedef struct {
    PyObject_HEAD
    RequestState state;
    RouteFinder *find_route;
    PyObject *subject;  /* The scope or environ, until the request ends. */
    PyObject *token;    /* While it is the current request. */
    bool may_be_django; /* The rest is for WSGI. */
    bool has_length;
} RequestObject;

RequestObject *request_new(RouteFinder *find_route, PyObject *subject);
int request_enter(RequestObject *request);
void request_leave(RequestObject *request);
/* These two fail only with an exception that is no `Exception`, such as KeyboardInterrupt. */
int request_ask_for_route(RequestObject *request, bool is_last_chance);
int request_end(RequestObject *request);
/* Takes over the reference, which may be NULL. */
int request_take_route(RequestObject *request, PyObject *route);

extern PyTypeObject WSGICallerType;
