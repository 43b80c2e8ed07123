package quota

import "net/http"

// Transport keeps every request within an account's budget, for a cloud that throttles with status 429.
type Transport struct {
	Next    http.RoundTripper
	Account *Account
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.Account.Wait(request.Context()); err != nil {
		return nil, err
	}
	reply, err := t.Next.RoundTrip(request)
	if err == nil {
		t.Account.Answered(reply.StatusCode == http.StatusTooManyRequests)
	}
	return reply, err
}
