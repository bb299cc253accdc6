// Package account describes a member's ServiceAccount on the hub, with its RBAC and the admission policy that confines it.
//
// The package only reads from the hub. Objects lists the policy before the access, so an account that is made in that order,
// and removed in the opposite one, never has access that is not confined.
package account

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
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
	"k8s.io/apimachinery/pkg/util/yaml"
)

// A member's tokens can be asked to last from ShortestLife, which is the API server's own limit, to LongestLife.
const (
	ShortestLife = 10 * time.Minute
	LongestLife  = 7 * 24 * time.Hour
)

//go:embed access.yaml
var accessText string

var accessTemplate = template.Must(template.New("access").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(accessText))

// Account is one member's ServiceAccount on the hub.
type Account struct {
	model.Key
	// ID is the member's cluster ID. It is written into YAML and CEL unquoted, so it must have been validated.
	ID string

	// UID is empty until the account exists.
	UID string
	// ClusterUID is the UID of the kube-system namespace of the cluster that ran `join`. It is empty if none has.
	ClusterUID string
	// Admitted is true if the account exists, and `join` or `invite` has given it access of its own.
	Admitted bool
	// ChartBinding is set only if the chart's former shape=hub made the account. It names that release's RoleBinding and ClusterRoleBinding.
	ChartBinding string
	// Users are the federated identities that act as the member. A member that has any gets no token from the hub.
	Users []string
	// Leaving are former Users, which have lost their access and are still confined.
	Leaving []string
}

// All returns the members' accounts in the client's namespace, or in every namespace if the client has none.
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
		Admitted:   object.Labels[marks.Joined] != "",
		Users:      slices.Collect(strings.FieldsSeq(object.Annotations[marks.Users])),
	}
	// Argo CD puts the instance label on whatever it applies, so only the name label shows that the chart made an account.
	if object.Labels["app.kubernetes.io/name"] != "clusterset" {
		return account
	}
	release := chartName(object.Labels["app.kubernetes.io/instance"])
	if id, isMember := strings.CutPrefix(object.Name, release+"-"); isMember {
		account.ID = cmp.Or(account.ID, id)
		account.ChartBinding = release + "." + object.Namespace
	}
	return account
}

// chartName returns the name that the chart's template clusterset.name gives to a release's objects.
func chartName(release string) string {
	if !strings.Contains(release, "clusterset") {
		release += "-clusterset"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.50s", release), "-")
}

// Of returns the account with that ID, or a new one if none of the accounts has it.
func Of(accounts []Account, namespace, id string) Account {
	for _, account := range accounts {
		if account.ID == id {
			return account
		}
	}
	return Account{Key: model.Key{Namespace: namespace, Name: "clusterset-member-" + id}, ID: id}
}

// Distinct gives an account that does not exist yet a name that no earlier one had. The hub trusts a deleted account's token
// for some seconds, and would give it the access of the next account with the same name.
func (a Account) Distinct() Account {
	if a.UID == "" {
		a.Name = fmt.Sprintf("%s-%.8s", a.Name, strings.ToLower(rand.Text()))
	}
	return a
}

// InvitationName returns the name of the Secret on the hub to which the member's invitation is bound.
func (a Account) InvitationName() string { return "clusterset-invitation." + a.ID }

// isMember returns the CEL expression by which the policy knows the member's requests.
func (a Account) isMember() string {
	expression := fmt.Sprintf("request.userInfo.username == 'system:serviceaccount:%s:%s'", a.Namespace, a.Name)
	for _, user := range slices.Concat(a.Users, a.Leaving) {
		expression += " || request.userInfo.username == " + strconv.Quote(user)
	}
	return expression
}

// Objects returns the ServiceAccount, its policy and its RBAC, in the order in which they must be made.
func (a Account) Objects() ([]*unstructured.Unstructured, error) {
	var text bytes.Buffer
	err := accessTemplate.Execute(&text, struct {
		ID, Account, Namespace, Invitation, IsMember string
		Users                                        []string
		LongestSeconds                               int
	}{a.ID, a.Name, a.Namespace, a.InvitationName(), a.isMember(), a.Users, int(LongestLife.Seconds())})
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(&text); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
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

// IsForLedger reports whether one of an account's objects grants access to IPAddresses, which only the plugin's `hub` option needs.
func IsForLedger(object *unstructured.Unstructured) bool {
	return strings.HasPrefix(object.GetKind(), "ClusterRole")
}
