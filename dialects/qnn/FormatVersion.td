// The version of the format in which a model is saved.

#ifndef QOPT_DIALECTS_QNN_FORMATVERSION_TD
#define QOPT_DIALECTS_QNN_FORMATVERSION_TD

include "dialects/qnn/QnnBase.td"
include "mlir/IR/AttrTypeBase.td"

def Qnn_VersionAttr : AttrDef<Qnn_Dialect, "Version"> {
  let mnemonic = "version";
  let summary = "The version of the format in which a model is saved";
  let description = [{
    A version that is newer than the reader's fails to parse. A module's
    attributes come before its ops, so that error comes before any about an op
    that the reader does not know. A module without a version has version 1.
    It is printed as the writer's own version, whose syntax the ops then have.
  }];
  let parameters = (ins "unsigned":$number);
  let assemblyFormat = "`<` custom<CurrentVersion>($number) `>`";
  let genVerifyDecl = 1;
}

#endif // QOPT_DIALECTS_QNN_FORMATVERSION_TD
