"""Predictions by LIBSVM itself."""

from libsvm import svmutil

_C_SVC, _NU_SVC = 0, 1


def predict(path, rows, y=(), options=""):
    """What `svm_predict` returns for this model file, and the model's labels."""
    model = svmutil.svm_load_model(str(path))
    # Its Python wrapper gives ν-SVC room for one score only, and the two types predict alike.
    if model.param.svm_type == _NU_SVC:
        model.param.svm_type = _C_SVC
    return *svmutil.svm_predict(y, rows, model, f"-q {options}"), model.get_labels()
