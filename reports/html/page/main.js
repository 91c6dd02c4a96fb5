const data = JSON.parse(document.getElementById("data").textContent);
filled(document.querySelector("main"), {}, [
  data.problems && runsPage(data),
  data.traces && tracesPage(data.traces),
  data.profiles && profilesPage(data.profiles),
  data.curves && curvesPage(data),
]);
