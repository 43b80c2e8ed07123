package teardown

// Reasons returns every reason for which a step can be blocked.
func Reasons() []Reason {
	return []Reason{
		ReasonPaused, ReasonBadInput, ReasonIdentity, ReasonManagementAPI, ReasonWorkloadAPI,
		ReasonCloudUnavailable, ReasonCloudDenied, ReasonCloudRefused, ReasonLastBackend, ReasonForeignHook,
		ReasonEviction, ReasonVolumes, ReasonEtcdUnreachable, ReasonQuorum, ReasonSlot, ReasonStorm,
		ReasonOwner, ReasonNotServing, ReasonApproval, ReasonStalled, ReasonEtcdOperator, ReasonCustomStep,
		ReasonUnexpected,
	}
}
