// Package account is a member's ServiceAccount on the hub, with its access and the policy that confines it.
package account

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// The lives that a token may be asked to have. The shorter is the API server's own limit.
const (
	ShortestLife = 10 * time.Minute
	LongestLife  = 7 * 24 * time.Hour
)

//go:embed access.yaml
var accessText string

var accessTemplate = template.Must(template.New("access").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(accessText))

// Account is one member's.
type Account struct {
	model.Key
	ID string // the member's, which must have passed hub.CheckMemberID

	UID        string // "" until it exists
	ClusterUID string // that of the cluster that joined, or "" if the chart made it and none has
	FromChart  bool
	Users      []string // the federated identities that act as the member, which then gets no token
	Leaving    []string // former Users, which have no access and are still confined
}

// All returns the accounts in the client's namespace, or for "" in all, whether `join` or the chart's shape hub made them.
func All(ctx context.Context, hub *kube.Client) ([]Account, error) {
	var accounts []Account
	for _, labels := range []string{marks.Joined, install.ChartLabel + ",!" + marks.Joined} {
		objects, err := kube.ListIfAllowed[*corev1.ServiceAccount](ctx, hub.Core("serviceaccounts", labels).In(hub.Namespace))
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			account := read(object)
			if model.IsClusterID(account.ID) {
				accounts = append(accounts, account)
			}
		}
	}
	return accounts, nil
}

func read(object *corev1.ServiceAccount) Account {
	account := Account{
		Key:        kube.KeyOf(object),
		ID:         object.Labels[marks.Joined],
		UID:        string(object.UID),
		ClusterUID: object.Annotations[marks.ClusterUID],
		Users:      slices.Collect(strings.FieldsSeq(object.Annotations[marks.Users])),
	}
	// Argo CD puts the instance label on whatever it applies, so that label alone says nothing of the chart.
	account.FromChart = object.Labels["app.kubernetes.io/name"] == "clusterset"
	id, isMember := strings.CutPrefix(object.Name, chartName(object.Labels["app.kubernetes.io/instance"])+"-")
	if account.ID == "" && account.FromChart && isMember {
		account.ID = id
	}
	return account
}

// chartName is the chart's template clusterset.name.
func chartName(release string) string {
	if !strings.Contains(release, "clusterset") {
		release += "-clusterset"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.50s", release), "-")
}

// Of returns the member's account among some, or else one that does not exist yet.
func Of(accounts []Account, namespace, id string) Account {
	for _, account := range accounts {
		if account.ID == id {
			return account
		}
	}
	return Account{Key: model.Key{Namespace: namespace, Name: "clusterset-member-" + id}, ID: id}
}

// JoinedBy returns the account as one cluster's.
func (a Account) JoinedBy(clusterUID string) Account {
	a.ClusterUID = clusterUID
	return a.Distinct(clusterUID)
}

// Distinct gives a new account a name that no earlier one had. The hub trusts a deleted account's token
// for some seconds, and would give it the access of the next account with that name.
func (a Account) Distinct(random string) Account {
	if a.UID == "" {
		a.Name = fmt.Sprintf("%s-%.8s", a.Name, random)
	}
	return a
}

// InvitationName returns that of the Secret on the hub that the member's invitation is bound to.
func (a Account) InvitationName() string { return "clusterset-invitation." + a.ID }

// isMember returns the CEL expression by which the policy knows the member's requests.
func (a Account) isMember() string {
	expression := fmt.Sprintf("request.userInfo.username == 'system:serviceaccount:%s:%s'", a.Namespace, a.Name)
	for _, user := range slices.Concat(a.Users, a.Leaving) {
		expression += " || request.userInfo.username == " + strconv.Quote(user)
	}
	return expression
}

// Objects returns the account and all that goes with it, in the order to make them in.
func (a Account) Objects() ([]*unstructured.Unstructured, error) {
	var text strings.Builder
	err := accessTemplate.Execute(&text, struct {
		ID, Account, Namespace, Invitation, IsMember string
		Users                                        []string
		LongestSeconds                               int
	}{a.ID, a.Name, a.Namespace, a.InvitationName(), a.isMember(), a.Users, int(LongestLife.Seconds())})
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for document := range strings.SplitSeq(text.String(), "\n---\n") {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), object); err != nil {
			return nil, err
		}
		object.SetLabels(map[string]string{marks.Joined: a.ID})
		objects = append(objects, object)
	}
	annotations := map[string]string{marks.ClusterUID: a.ClusterUID, marks.Users: strings.Join(slices.Concat(a.Users, a.Leaving), " ")}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	if len(annotations) > 0 {
		objects[0].SetAnnotations(annotations)
	}
	return objects, nil
}

// IsPolicy reports whether one of the objects confines the account, and grants nothing.
func IsPolicy(object *unstructured.Unstructured) bool {
	return strings.HasPrefix(object.GetKind(), "ValidatingAdmissionPolicy")
}

// IsForLedger reports whether one of the objects grants the IPAddresses of the plugin's `hub`, which are in no namespace.
func IsForLedger(object *unstructured.Unstructured) bool {
	return strings.HasPrefix(object.GetKind(), "ClusterRole")
}
