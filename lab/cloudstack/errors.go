package cloudstack

import "fmt"

// The server's own status codes, which it also sends as the HTTP status.
const (
	CodeUnauthorized     = 401
	CodeThrottled        = 429
	CodeInvalidParameter = 431
	CodeNotForRole       = 432
	CodeInternal         = 530
	CodeNotPermitted     = 531
)

// Error is a refused request or a failed job.
type Error struct {
	Code   int    `json:"errorcode"`
	CSCode int    `json:"cserrorcode,omitempty"`
	Text   string `json:"errortext"`
}

func (e *Error) Error() string { return fmt.Sprintf("CloudStack error %d: %s", e.Code, e.Text) }

func unparsable(text string) *Error {
	return &Error{Code: CodeInvalidParameter, CSCode: 9999, Text: text}
}

func unknownEntity(name, id string) *Error {
	return unparsable("Invalid parameter " + name + " value=" + id + ": bad format, or entity does not exist")
}

func missingParameter(req *request, name string) *Error {
	return unparsable("Command " + req.command + " is missing parameter " + name)
}

func invalid(text string) *Error {
	return &Error{Code: CodeInvalidParameter, CSCode: 4350, Text: text}
}

func internal(text string) *Error {
	return &Error{Code: CodeInternal, CSCode: 4250, Text: text}
}

func notPermitted(caller Account, id string) *Error {
	return &Error{Code: CodeNotPermitted, CSCode: 4365, Text: "Account " + caller.Name + " has no permission for " + id}
}

func expungedVM(vm *VM) *Error {
	return invalid(fmt.Sprintf("Unable to find UUID for id %d", vm.row))
}
