package steptest

import "github.com/decom/decom/internal/remote"

func (workloadCluster) APIServer(string) remote.APIServer { return nil }
func (*World) judgeHelpers(*Machine)                      {}
func (*World) judgeAPIServerEnd(*Machine)                 {}
