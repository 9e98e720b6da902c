package detector

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/wire"
)

const maxModels = 16

// ModelSource says where models come from. Their files are watched for changes.
type ModelSource struct {
	// File is the main model's. Load decides what an empty one means.
	File string
	// Folder, unless empty, holds more. Of two models for one profile, the later name serves.
	Folder string
	Load   func(file string) (Model, error)
}

// Fixed is the source of one model that never changes.
func Fixed(m Model) ModelSource {
	return ModelSource{Load: func(string) (Model, error) { return m, nil }}
}

// Source is the main model and those in a folder.
func (f ModelFlags) Source(folder string) ModelSource {
	return ModelSource{File: f.Model, Folder: folder, Load: func(file string) (Model, error) {
		flags := f
		flags.Model = file
		return flags.Load()
	}}
}

func (s ModelSource) files() ([]string, error) {
	files := []string{s.File}
	if s.Folder == "" {
		return files, nil
	}
	entries, err := os.ReadDir(s.Folder)
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".safetensors") && name[0] != '.' {
			files = append(files, filepath.Join(s.Folder, name))
		}
	}
	if len(files) > maxModels {
		return nil, fmt.Errorf("%s: a detector serves at most %d models", s.Folder, maxModels)
	}
	return files, err
}

type loadedModel struct {
	Model
	users sync.WaitGroup
}

// modelFile is a file as last seen, and the last good model that it gave, if any.
type modelFile struct {
	seen    os.FileInfo
	model   *loadedModel
	failure error
}

// models serves one model for each profile. Only one goroutine may reload.
type models struct {
	source ModelSource
	log    *zap.Logger
	files  map[string]modelFile

	mu      sync.Mutex
	serving []*loadedModel // the main model's profile first
	failure error
}

func (m *models) all() []*loadedModel {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.serving
}

func (m *models) healthy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure == nil
}

func ofProfile(profile uint64) func(*loadedModel) bool {
	return func(m *loadedModel) bool { return m.Profile.ID() == profile }
}

// use returns a profile's model, or nil. The caller must call users.Done.
func (m *models) use(profile uint64) *loadedModel {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.serving, ofProfile(profile))
	if i < 0 {
		return nil
	}
	m.serving[i].users.Add(1)
	return m.serving[i]
}

// reload reads the files that have changed. One that fails, such as one half copied, keeps its last good model.
func (m *models) reload() error {
	paths, failure := m.source.files()
	files, serving := m.files, m.all()
	if failure == nil {
		files, serving = map[string]modelFile{}, nil
		for _, path := range paths {
			file := m.refresh(path)
			files[path], failure = file, errors.Join(failure, file.failure)
			if file.model == nil {
				continue
			}
			if i := slices.IndexFunc(serving, ofProfile(file.model.Profile.ID())); i >= 0 {
				serving[i] = file.model
			} else {
				serving = append(serving, file.model)
			}
		}
	}
	m.mu.Lock()
	repeated := fmt.Sprint(failure) == fmt.Sprint(m.failure)
	m.serving, m.failure = serving, failure
	m.mu.Unlock()
	if failure != nil && !repeated && m.files != nil {
		m.log.Error("could not reload the models: the last good ones still serve", zap.Error(failure))
	}
	for path, old := range m.files {
		if old.model != nil && old.model != files[path].model {
			go old.model.retire()
		}
	}
	m.files = files
	return failure
}

func (m *models) refresh(path string) modelFile {
	file, known := m.files[path]
	if path == "" && known {
		return file
	}
	if path != "" {
		now, err := os.Stat(path)
		if err != nil {
			return modelFile{model: file.model, failure: err}
		}
		if was := file.seen; was != nil && os.SameFile(was, now) && was.Size() == now.Size() && was.ModTime().Equal(now.ModTime()) {
			return file
		}
		file.seen = now
	}
	loaded, err := m.source.Load(path)
	if file.failure = err; err == nil {
		file.model = &loadedModel{Model: loaded}
		m.log.Info("loaded the model", zap.String("model", loaded.ID), zap.String("file", path), zap.String("device", loaded.Device),
			zap.String("profile", wire.ProfileID(loaded.Profile.ID())), zap.Strings("classes", loaded.Classes), zap.NamedError("why_not_gpu", loaded.WhyNotGPU))
	}
	return file
}

func (m *loadedModel) retire() {
	m.users.Wait()
	if closer, ok := m.Finder.(io.Closer); ok {
		_ = closer.Close()
	}
}
