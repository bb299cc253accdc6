package credential

import (
	"context"
	"errors"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const probeTimeout = 5 * time.Second

// Fault is the reason why a member cannot use the hub, or "" if it can. It is also the value of the cause label of the metric hub_fault.
type Fault string

// docs/joining.md gives the meaning of each fault, and its fix.
const (
	Unreachable Fault = "unreachable"
	Certificate Fault = "certificate"
	Expired     Fault = "expired"
	Revoked     Fault = "revoked"
	Untrusted   Fault = "untrusted"
	Denied      Fault = "denied"
	IDTaken     Fault = "id_taken"
)

// Faults lists every fault, so that a metric can report each as 0 or 1.
var Faults = []Fault{Unreachable, Certificate, Expired, Revoked, Untrusted, Denied, IDTaken}

// ErrIDTaken says that the hub knows another cluster by this one's ID.
var ErrIDTaken = errors.New("another cluster has this cluster's ID")

// FaultOf classifies an error from the hub. The hub gives the same reply to an expired token as to a revoked one, so the token's claims
// decide.
func FaultOf(err error, token string) Fault {
	switch {
	case err == nil || errors.Is(err, kube.ErrNotSynced):
		return ""
	case errors.Is(err, ErrIDTaken):
		return IDTaken
	case kube.BadCertificate(err):
		return Certificate
	case apierrors.IsUnauthorized(err) && ClaimsOf(token).Projected:
		return Untrusted
	case apierrors.IsUnauthorized(err) && ClaimsOf(token).Expired():
		return Expired
	case apierrors.IsUnauthorized(err):
		return Revoked
	case apierrors.IsForbidden(err):
		return Denied
	}
	return Unreachable
}

// Explain says what the fault is, and what to do about it.
func (f Fault) Explain() (what, fix string) {
	const orInvite = "; without access to the hub, ask its administrator to run `kubectl clusterset invite`"
	switch f {
	case Certificate:
		return "the hub's certificate is not one that this cluster trusts",
			"if the hub's administrator has changed its CA or its address, run `kubectl clusterset join` again with --hub-ca " +
				"or --hub-server-name, or apply a new invitation, hub.ca or hub.serverName; if not, find out what answers in its place"
	case Expired:
		return "this cluster's credential for the hub has expired", "run `kubectl clusterset join` again, which issues a new one" + orInvite
	case Revoked:
		return "this cluster's credential for the hub was revoked, or the hub was rebuilt",
			"run `kubectl clusterset join` again if it should be a member, and else `kubectl clusterset leave`" + orInvite
	case Untrusted:
		return "the hub does not accept this cluster's own tokens",
			"have the hub's API server trust this cluster's issuer, for the audience in the chart's hub.tokenAudience"
	case Denied:
		return "the hub denies this cluster's account the access that a member needs",
			"run `kubectl clusterset join` again, which grants it" + orInvite + ", with --user for each federated identity"
	case IDTaken:
		return ErrIDTaken.Error() + " on the hub, so this one exports nothing",
			"give this cluster an ID of its own; or, once the other is gone for good, run `kubectl clusterset take-over` here " +
				"if this one was restored from its backup, and `kubectl clusterset invite ID --replace` on the hub if it was rebuilt"
	}
	return "the hub cannot be reached", "check the hub, and the network from this cluster's pods to it; imports stay as they are meanwhile"
}

// Probe returns an error unless the hub answers, and lets the client read its namespace.
func Probe(ctx context.Context, hub *kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request := hub.CoreV1().RESTClient().Get().MaxRetries(0).Namespace(hub.Namespace).Resource("configmaps").Name(marks.HubPool)
	err := request.Do(ctx).Error()
	if kube.Gone(err) {
		return nil
	}
	return kube.Cause(err)
}
