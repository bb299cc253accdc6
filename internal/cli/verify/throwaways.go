package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const writeTimeout = 20 * time.Second

// throwaways is the objects that have to be deleted again.
// Their writes ignore an interrupt, since a request that was cut off could still land after the clean-up.
type throwaways []throwaway

type throwaway struct {
	// name has the kind and the name of the object.
	name   string
	delete func(context.Context) error
}

// create makes an object and remembers it, unless the server has plainly refused it. After any other error it may exist.
func (t *throwaways) create(ctx context.Context, object throwaway, create func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	err := create(ctx)
	if !kube.Denied(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
		*t = append(*t, object)
	}
	return err
}

// deleteAll deletes the objects, the latest first. Its error names each one that is left.
func (t *throwaways) deleteAll(ctx context.Context) (left error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	for _, object := range slices.Backward(*t) {
		if err := kube.IgnoreGone(object.delete(ctx)); err != nil {
			left = errors.Join(left, fmt.Errorf("delete the %s by hand: %w", object.name, err))
		}
	}
	*t = nil
	return left
}

// custom is our client for one of the MCS kinds.
type custom[O metav1.Object] interface {
	Create(context.Context, O) (O, error)
	Delete(context.Context, model.Key, metav1.DeleteOptions) error
}

func createBuiltIn[O metav1.Object](ctx context.Context, t *throwaways, kind string, client kube.API[O], object O) error {
	remove := func(ctx context.Context) error {
		return client.Delete(ctx, object.GetName(), *metav1.NewDeleteOptions(0))
	}
	return t.create(ctx, throwaway{kind + " " + object.GetName(), remove}, func(ctx context.Context) error {
		_, err := client.Create(ctx, object, metav1.CreateOptions{})
		return err
	})
}

func createCustom[O metav1.Object](ctx context.Context, t *throwaways, kind string, client custom[O], object O) error {
	remove := func(ctx context.Context) error { return client.Delete(ctx, kube.KeyOf(object), metav1.DeleteOptions{}) }
	return t.create(ctx, throwaway{kind + " " + object.GetName(), remove}, func(ctx context.Context) error {
		_, err := client.Create(ctx, object)
		return err
	})
}
