package allocator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/kube"
)

// The reasons of the Events that the allocator puts on imports.
const (
	reasonPoolFull        = "PoolExhausted"
	reasonNoFamily        = "IPFamilyUnavailable"
	reasonOverlap         = "PoolOverlapsServiceRange"
	reasonDenied          = "AccessDenied"
	reasonNoLedger        = "IPAddressAPIMissing"
	reasonConflict        = "AddressConflict"
	reasonWiped           = "AddressKeepsBeingWiped"
	reasonHubDown         = "HubUnreachable"
	reasonHubPool         = "HubPoolMismatch"
	reasonHubRecord       = "HubRecordUnreadable"
	reasonSameID          = "ClusterIDNotUnique"
	reasonMismatch        = "AddressDiffersFromClusterset"
	reasonReplaced        = "AddressReplaced"
	reasonNameTaken       = "NameTaken"
	reasonUnroutablePort  = "PortNotRoutable"
	reasonLocalWithoutID  = "LocalPolicyWithoutClusterID"
	reasonAssignmentError = "AssignmentFailed"
)

// errOutdated says that a pass was overtaken by another write, and the next will know better.
var errOutdated = errors.New("overtaken by another write")

// problem is an error that a user can act on.
type problem struct {
	reason  string
	message string
	lasting bool // only a change to something that is watched can end it, so trying again is useless
}

func (p *problem) Error() string { return p.message }

func problemf(reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...)}
}

func lastingf(reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...), lasting: true}
}

// causes undoes errors.Join.
func causes(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, inner := range joined.Unwrap() {
		all = append(all, causes(inner)...)
	}
	return all
}

// explain turns each of a pass's errors into a problem. An API error is never passed off as something else.
func explain(err error) error {
	all := causes(err)
	for i, cause := range all {
		switch {
		case reasonOf(cause) != "":
		case kube.Denied(cause):
			all[i] = problemf(reasonDenied, "%v; grant the access that this allocation mode needs", cause)
		default:
			all[i] = problemf(reasonAssignmentError, "%v; trying again", kube.Cause(cause))
		}
	}
	return errors.Join(all...)
}

func reasonOf(err error) string {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.reason
	}
	return ""
}

func isLasting(err error) bool {
	return !slices.ContainsFunc(causes(err), func(cause error) bool {
		p, ok := errors.AsType[*problem](cause)
		return !ok || !p.lasting
	})
}

// hasAPIError reports whether something in err is not yet a problem.
func hasAPIError(err error) bool {
	return slices.ContainsFunc(causes(err), func(cause error) bool { return reasonOf(cause) == "" })
}
