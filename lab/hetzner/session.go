package hetzner

// Session is how a simulated provider controller uses the cloud, in process. Its calls are logged and obey
// scope, locks and protection, but no fault or rate limit applies. Its errors are *Error values.
type Session struct {
	cloud   *Cloud
	account string
}

// Session acts as the named account.
func (c *Cloud) Session(account string) Session { return Session{c, account} }

// Server reads a server. One that is not found is not an error, as in Hetzner's SDK.
func (s Session) Server(id int64) (_ Server, found bool) {
	s.cloud.mu.Lock()
	defer s.cloud.mu.Unlock()
	s.cloud.record(Call{Source: FromProvider, Account: s.account, Operation: GetServer, ID: id})
	server, refusal := s.cloud.findServer(s.account, id)
	if refusal != nil {
		return Server{}, false
	}
	return server.snapshot(), true
}

// Shutdown sends an ACPI request.
func (s Session) Shutdown(id int64) error { return s.change(Call{Operation: Shutdown, ID: id}) }

// DeleteServer starts a deletion, and does not await it.
func (s Session) DeleteServer(id int64) error { return s.change(Call{Operation: DeleteServer, ID: id}) }

// AddTarget starts adding a server or IP target.
func (s Session) AddTarget(balancer int64, target Target) error {
	return s.change(Call{Operation: AddTarget, ID: balancer, Target: target})
}

// RemoveTarget starts removing a server or IP target.
func (s Session) RemoveTarget(balancer int64, target Target) error {
	return s.change(Call{Operation: RemoveTarget, ID: balancer, Target: target})
}

func (s Session) change(call Call) error {
	call.Source, call.Account = FromProvider, s.account
	s.cloud.mu.Lock()
	defer s.cloud.mu.Unlock()
	s.cloud.record(call)
	if _, refusal := s.cloud.change(call, &InjectedFault{}); refusal != nil {
		return refusal
	}
	return nil
}
