package activities

import (
	"context"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

func readOnlyProvider(provider cloud.Provider) cloud.Provider {
	if followed, ok := provider.(cloud.Followed); ok {
		return readOnlyFollowed{readOnlyCloud{provider}, followed}
	}
	return readOnlyCloud{provider}
}

type readOnlyCloud struct{ cloud.Provider }

type readOnlyFollowed struct {
	readOnlyCloud
	followed cloud.Followed
}

func (r readOnlyFollowed) Stall(instance teardown.Instance) error { return r.followed.Stall(instance) }

func (r readOnlyCloud) Connect(ctx context.Context, instance teardown.Instance) (cloud.Session, error) {
	session, err := r.Provider.Connect(ctx, instance)
	if err != nil {
		return nil, err
	}
	if seeker, ok := session.(cloud.Seeker); ok {
		return readOnlySeeker{readOnlySession{session}, seeker}, nil
	}
	return readOnlySession{session}, nil
}

type readOnlySeeker struct {
	readOnlySession
	seeker cloud.Seeker
}

func (r readOnlySeeker) Seek(ctx context.Context) (string, error) { return r.seeker.Seek(ctx) }

type readOnlySession struct{ cloud.Session }

func (readOnlySession) Detach(context.Context, *cloud.Operation, []teardown.Pool) error {
	return errReadOnly
}

func (readOnlySession) Attach(context.Context, *cloud.Operation, []teardown.Pool) error {
	return errReadOnly
}

func (readOnlySession) Restart(context.Context, *cloud.Operation, teardown.Restart) error {
	return errReadOnly
}

func (readOnlySession) Destroy(context.Context, *cloud.Operation) (teardown.Power, error) {
	return "", errReadOnly
}

func (readOnlySession) DeleteDisks(context.Context, *cloud.Operation) ([]string, error) {
	return nil, errReadOnly
}

func (readOnlySession) DeleteNICs(context.Context, *cloud.Operation) ([]string, error) {
	return nil, errReadOnly
}

// Audit implements cloud.Auditor, also for a cloud that has nothing to add to its reads.
func (r readOnlySession) Audit(ctx context.Context) (cloud.Audit, error) {
	if auditor, ok := r.Session.(cloud.Auditor); ok {
		return auditor.Audit(ctx)
	}
	return cloud.Audit{Unproven: cloud.Flaw{
		What: "only their use would show the rights to change anything in this cloud",
		Fix:  "compare the credentials' role with the one in deploy/clouds",
	}}, nil
}
