package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"highwater/consumer"
	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/console/search"
	"highwater/internal/shell"
)

// codes names the statuses that the API fails with.
var codes = map[int]string{
	http.StatusBadRequest:         "invalid",
	http.StatusUnauthorized:       "unauthenticated",
	http.StatusForbidden:          "forbidden",
	http.StatusNotFound:           "not_found",
	http.StatusTooManyRequests:    "busy",
	http.StatusServiceUnavailable: "unavailable",
}

// apiError is an error as the API gives it.
type apiError struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
	// Command is how an administrator would allow what was denied.
	Command string `json:"command,omitempty"`
}

func (e apiError) Error() string { return e.Message }

func fail(status int, format string, args ...any) error {
	return apiError{status: status, Message: fmt.Sprintf(format, args...)}
}

func (n *Node) failureOf(err error) apiError {
	e := apiError{status: http.StatusServiceUnavailable, Message: err.Error()}
	switch denied, isDenied := errors.AsType[*access.DeniedError](err); {
	case errors.As(err, &e):
	case isDenied:
		e.status, e.Command = http.StatusForbidden, shell.WithFlags(denied.Remedy(), n.Flags...)
	case errors.Is(err, metadata.ErrUnknownTopic), errors.Is(err, consumer.ErrGroupNotFound):
		e.status = http.StatusNotFound
	case errors.Is(err, search.ErrInvalid):
		e.status = http.StatusBadRequest
	case errors.Is(err, search.ErrBusy):
		e.status = http.StatusTooManyRequests
	}
	return e
}

func (e apiError) write(w http.ResponseWriter) {
	e.Code = codes[e.status]
	body, _ := json.Marshal(map[string]apiError{"error": e}) // strings cannot fail
	writeJSON(w, e.status, body)
}

// Refuse turns away a request that never reaches the console: in the API's form if it was for the
// API, and else in plain text.
func Refuse(w http.ResponseWriter, r *http.Request, status int, message string) {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		apiError{status: status, Message: message}.write(w)
	} else {
		http.Error(w, message, status)
	}
}
